//! Reading a stream of server-sent events, and deciding whether it came whole.

use std::pin::pin;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use sse_stream::SseByteStream;

use super::{
    http::{Body, LINGER},
    refusal,
};
use crate::{
    failure::{Failure, Kind},
    reply::Reply,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Going,
    /// The reply is whole, though its usage may follow.
    Finished,
    /// Nothing follows.
    Over,
}

/// One wire format's events.
pub(super) trait Decoder: Send {
    /// The format's name, for errors.
    const FORMAT: &'static str;

    fn event(&mut self, data: &str, reply: &mut Reply) -> Result<Progress, Failure>;

    /// A reply that came as one JSON document: an error under status 200, or from a server that does not stream.
    fn document(&mut self, json: &str, reply: &mut Reply) -> Result<Progress, Failure> {
        self.event(json, reply)
    }
}

pub(super) async fn read(mut body: Body, decoder: &mut impl Decoder, reply: &mut Reply<'_>) -> Result<(), Failure> {
    if body.is_json() {
        let json = body.text().await?;
        if decoder.document(&json, reply)? == Progress::Going && reply.is_empty() {
            return Err(Failure::new(Kind::Misdirected, format!("answered with no reply in it: {json}")));
        }
    } else {
        read_pieces(body.pieces(), decoder, reply).await?;
        body.release();
    }
    Ok(())
}

pub(super) async fn read_pieces<D: Decoder>(
    body: impl Stream<Item = Result<Bytes, Failure>>,
    decoder: &mut D,
    reply: &mut Reply<'_>,
) -> Result<(), Failure> {
    // Some servers close without the blank line that ends their last event.
    let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let mut events = pin!(SseByteStream::new(body));
    let (mut begun, mut finished) = (false, false);
    loop {
        // An estimate of the usage beats a long wait for it.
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
            None => return Err(Failure::new(Kind::Broken, format!("answered, but not with a {} stream", D::FORMAT))),
        };
        match (event.event.as_deref(), event.data.as_deref().unwrap_or_default().trim()) {
            (Some("error"), data) => return Err(refusal::of_event(data)),
            (Some("ping"), _) | (_, "") => {}
            (_, "[DONE]") => return Ok(()),
            (_, data) => {
                begun = true;
                match decoder.event(data, reply)? {
                    Progress::Going => {}
                    Progress::Finished => finished = true,
                    Progress::Over => return Ok(()),
                }
            }
        }
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str, format: &str) -> Result<T, Failure> {
    serde_json::from_str(json)
        .map_err(|error| Failure::new(Kind::Broken, format!("sent something that is not a {format} event: {error}")))
}

fn cause(error: sse_stream::Error) -> Failure {
    let ours = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Failure>());
    ours.cloned().unwrap_or_else(|| Failure::new(Kind::Broken, format!("sent a stream that cannot be read: {error}")))
}
