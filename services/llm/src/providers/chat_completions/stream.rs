//! Reading a stream of chunks, and deciding whether it came whole.

use std::pin::pin;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use sse_stream::SseByteStream;

use super::chunk;
use crate::{
    failure::{Failure, Kind},
    providers::{http::LINGER, refusal},
    reply::Reply,
};

/// A reply is whole once it has a finish reason or `[DONE]`.
pub(super) async fn read(
    body: impl Stream<Item = Result<Bytes, Failure>>,
    reply: &mut Reply<'_>,
) -> Result<(), Failure> {
    // Some servers close without the blank line that ends their last event.
    let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let mut events = pin!(SseByteStream::new(body));
    let (mut begun, mut finished) = (false, false);
    loop {
        // After the finish reason only the usage can come, and an estimate beats a long wait.
        let next = if finished {
            tokio::time::timeout(LINGER, events.next()).await.ok().flatten()
        } else {
            events.next().await
        };
        let event = match next {
            Some(Ok(event)) => event,
            _ if finished => return Ok(()),
            Some(Err(error)) => return Err(cause(error)),
            None if begun => return Err(Failure::new(Kind::Broken, "broke off its reply before the end")),
            None => return Err(Failure::new(Kind::Broken, "answered, but not with a Chat Completions stream")),
        };
        match (event.event.as_deref(), event.data.as_deref().unwrap_or_default().trim()) {
            (Some("error"), data) => return Err(refusal::of_event(data)),
            (Some("ping"), _) | (_, "") => {}
            (_, "[DONE]") => return Ok(()),
            (_, data) => {
                begun = true;
                finished |= chunk::apply(data, reply)?;
            }
        }
    }
}

/// A reply that came as one JSON document.
pub(super) fn read_whole(body: &str, reply: &mut Reply) -> Result<(), Failure> {
    if chunk::apply(body, reply)? || !reply.is_empty() {
        return Ok(());
    }
    Err(Failure::new(Kind::Misdirected, format!("answered with no reply in it: {body}")))
}

fn cause(error: sse_stream::Error) -> Failure {
    let ours = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Failure>());
    ours.cloned().unwrap_or_else(|| Failure::new(Kind::Broken, format!("sent a stream that cannot be read: {error}")))
}
