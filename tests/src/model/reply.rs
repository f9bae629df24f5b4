//! What a script can answer.

use std::{fmt::Display, sync::Arc};

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, StatusCode},
};
use serde_json::Value;
use tokio::sync::watch;

use super::ModelRequest;
use crate::within;

/// A response, built piece by piece: `Reply::stream().text("Hel").hold(&gate).text("lo").finish("stop")`.
#[derive(Clone)]
#[must_use]
pub struct Reply {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) before_headers: Option<Gate>,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone)]
pub(super) enum Step {
    /// Becomes bytes in the format of the request that it answers.
    Say(Piece),
    Send(Bytes),
    Flush,
    Hold(Gate),
    HangUp,
}

#[derive(Clone)]
pub(super) enum Piece {
    Text(String),
    Thinking(String),
    RedactedThinking,
    /// Each one's name and arguments.
    Calls(Vec<(String, String)>),
    Usage(Usage),
    Finish(String),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Reply {
    /// An event stream with nothing in it yet.
    pub fn stream() -> Self {
        let empty = Self { status: StatusCode::OK, headers: HeaderMap::new(), before_headers: None, steps: Vec::new() };
        empty.header("content-type", "text/event-stream")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(HeaderName::from_static(name), value.parse().expect("a valid header value"));
        self
    }

    /// Sends these bytes as they are, in a write of their own.
    pub fn bytes(mut self, piece: impl Into<Vec<u8>>) -> Self {
        self.steps.extend([Step::Send(piece.into().into()), Step::Flush]);
        self
    }

    fn say(mut self, piece: Piece) -> Self {
        self.steps.extend([Step::Say(piece), Step::Flush]);
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.say(Piece::Text(text.into()))
    }

    /// Signed, in a format that has signatures.
    pub fn thinking(self, text: &str) -> Self {
        self.say(Piece::Thinking(text.into()))
    }

    pub fn redacted_thinking(self) -> Self {
        self.say(Piece::RedactedThinking)
    }

    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        self.say(Piece::Calls(
            calls.into_iter().map(|(name, arguments)| (name.into(), arguments.to_string())).collect(),
        ))
    }

    /// A call whose arguments are this text, valid or not.
    pub fn call_with_text(self, name: &str, arguments: &str) -> Self {
        self.say(Piece::Calls(vec![(name.into(), arguments.into())]))
    }

    /// Reports usage. Put it before [`Self::finish`].
    pub fn usage(self, input: u64, output: u64) -> Self {
        self.cached_usage(input, output, 0, 0)
    }

    /// What was read from the cache, and what was written to it, are parts of the input.
    pub fn cached_usage(self, input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        self.say(Piece::Usage(Usage { input, output, cache_read, cache_write }))
    }

    /// Ends the stream properly, with a finish reason such as `stop`, `tool_calls` or `length`.
    pub fn finish(self, reason: &str) -> Self {
        self.say(Piece::Finish(reason.into()))
    }

    /// Sends nothing more until the gate is released.
    pub fn hold(mut self, gate: &Gate) -> Self {
        self.steps.push(Step::Hold(gate.clone()));
        self
    }

    /// Sends nothing at all, not even headers, until the gate is released.
    pub fn after(mut self, gate: &Gate) -> Self {
        self.before_headers = Some(gate.clone());
        self
    }

    /// Closes the socket here. As a reply's first step, it does so before the headers.
    pub fn hang_up(mut self) -> Self {
        self.steps.push(Step::HangUp);
        self
    }
}

/// Holds replies until the test releases it, and from then on holds none. Clones are the same gate.
#[derive(Clone, Default)]
pub struct Gate(Arc<watch::Sender<GateState>>);

#[derive(Default)]
struct GateState {
    arrivals: usize,
    released: bool,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn release(&self) {
        self.0.send_modify(|state| state.released = true);
    }

    /// Waits until a reply has come to the gate.
    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    pub async fn reached_by(&self, replies: usize) {
        within("the model to reach its gate", self.wait_for(|state| state.arrivals >= replies)).await;
    }

    pub(super) async fn pass(&self) {
        self.0.send_modify(|state| state.arrivals += 1);
        self.wait_for(|state| state.released).await;
    }

    async fn wait_for(&self, holds: impl FnMut(&GateState) -> bool) {
        self.0.subscribe().wait_for(holds).await.map(drop).expect("the gate holds its own sender");
    }
}

pub fn say(text: &str) -> Reply {
    Reply::stream().text(text).finish("stop")
}

pub fn call(tool: &str, arguments: Value) -> Reply {
    calls([(tool, arguments)])
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    Reply::stream().calls(calls).finish("tool_calls")
}

/// An event stream of exactly these pieces.
pub fn raw(pieces: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Reply {
    pieces.into_iter().fold(Reply::stream(), Reply::bytes)
}

/// A response that is not a stream. Add headers with [`Reply::header`].
pub fn status(code: u16, body: impl Display) -> Reply {
    let reply = Reply { status: StatusCode::from_u16(code).expect("an HTTP status"), ..Reply::stream() };
    reply.header("content-type", "application/json").bytes(body.to_string())
}

/// A script that answers with the prompt.
pub fn echo(request: &ModelRequest) -> Reply {
    say(&request.prompt())
}

/// A script that makes these calls in each turn, then answers with their results, one after another.
pub fn call_then_report(
    wanted: impl IntoIterator<Item = (&'static str, Value)>,
) -> impl Fn(&ModelRequest) -> Reply + Send + Sync {
    let calling = calls(wanted);
    move |request| match request.tool_results().as_slice() {
        [] => calling.clone(),
        results => say(&results.join("\n")),
    }
}

/// A script that gives the model's first request the first reply, and so on. The last reply repeats.
pub fn in_order<const N: usize>(replies: [Reply; N]) -> impl Fn(&ModelRequest) -> Reply + Send + Sync {
    move |request| replies[request.index.min(N - 1)].clone()
}
