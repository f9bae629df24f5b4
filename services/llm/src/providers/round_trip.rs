//! For drivers' tests: a stream is read, stored as `session` would store it, and becomes part of the next request.

use bytes::Bytes;
use schemas::{
    CallId, MessageId,
    llm::{Complete, Completion},
    message::{Message, Origin, Part, Role},
};
use serde_json::Value;

use super::events::{self, Decoder};
use crate::{failure::Failure, reply::Reply, samples};

pub(super) const SOURCE: &str = "under test";

/// The stream arrives one byte at a time. `keep` is what the driver does once it is over.
pub(super) fn read<D: Decoder>(
    events: &[Value],
    mut decoder: D,
    keep: impl FnOnce(D, &mut Reply),
) -> Result<Completion, Failure> {
    let request = samples::request(vec![Message::user("hello")], &["echo"]);
    let mut reply = Reply::new(&request, |_| {});
    reply.history::<Value>(SOURCE);
    let stream: String = events.iter().map(|event| format!("data: {event}\r\n\r\n")).collect();
    let pieces = futures::stream::iter(stream.bytes().map(|byte| Ok(Bytes::from(vec![byte]))));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(events::read_pieces(pieces, &mut decoder, &mut reply))?;
    keep(decoder, &mut reply);
    Ok(reply.finish(MessageId::generate()))
}

pub(super) fn call_id(place: usize) -> CallId {
    CallId::derive(&[&place.to_string()])
}

/// A prompt, and then this reply.
pub(super) fn next_request(reply: Completion) -> Complete {
    let text = Part::Text { text: reply.text, origin: Origin::Model, tainted: false };
    let calls = reply.calls.into_iter().enumerate();
    let calls =
        calls.map(|(place, call)| Part::ToolCall { id: call_id(place), tool: call.tool, arguments: call.arguments });
    let parts = reply.reasoning.map(Part::Reasoning).into_iter().chain([text]).chain(calls).collect();
    samples::request(vec![Message::user("hello"), Message { role: Role::Assistant, parts }], &["echo"])
}
