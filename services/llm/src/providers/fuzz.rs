//! What must hold of any bytes that a provider sends.

use bytes::Bytes;
use schemas::{MessageId, message::Message};
use serde_json::Value;

use super::{
    anthropic, chat_completions,
    events::{self, Decoder},
    gemini, responses,
};
use crate::{reply::Reply, samples};

/// How many of the wire formats take the input for a whole reply.
///
/// # Panics
/// If the reply depends on how the network cut its bytes.
pub fn read_streams(input: &[u8]) -> usize {
    [anthropic::fuzz, chat_completions::fuzz, gemini::fuzz, responses::fuzz].iter().filter(|read| read(input)).count()
}

/// `keep` is what the driver does once the stream is over.
pub(super) fn check<D: Decoder + Default>(input: &[u8], keep: impl Fn(D, &mut Reply)) -> bool {
    let (request, id) = (samples::request(vec![Message::user("hello")], &["echo"]), MessageId::generate());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime starts");
    let read = |piece_bytes: Option<usize>| {
        let (mut decoder, mut reply) = (D::default(), Reply::new(&request, |_| {}));
        reply.history::<Value>("fuzz");
        if let Some(size) = piece_bytes {
            let pieces = futures::stream::iter(input.chunks(size).map(|piece| Ok(Bytes::copy_from_slice(piece))));
            runtime.block_on(events::read_pieces(pieces, &mut decoder, &mut reply)).ok()?;
        } else {
            decoder.document(str::from_utf8(input).ok()?, &mut reply).ok()?;
        }
        keep(decoder, &mut reply);
        Some(reply.finish(id.clone()))
    };
    let (document, stream) = (read(None), read(Some(usize::MAX)));
    assert_eq!(stream, read(Some(1 + input.len() % 13)), "{}", D::FORMAT);
    document.or(stream).is_some()
}
