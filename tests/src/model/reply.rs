//! What a script can answer.

use std::{fmt::Display, sync::Arc};

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderName, StatusCode},
};
use serde_json::{Value, json};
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
    Send(Bytes),
    Flush,
    Hold(Gate),
    HangUp,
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

    pub fn text(self, text: &str) -> Self {
        self.bytes(chunk(json!({"role": "assistant", "content": text}), None))
    }

    /// Like many providers, it numbers the calls of every reply from `call_0`.
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let entry = |(index, (name, arguments)): (usize, (&str, Value))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": function})
        };
        let entries: Vec<_> = calls.into_iter().enumerate().map(entry).collect();
        self.bytes(chunk(json!({"role": "assistant", "tool_calls": entries}), None))
    }

    /// Reports usage. Put it before [`Self::finish`].
    pub fn usage(self, input: u64, output: u64) -> Self {
        let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
        self.bytes(format!("data: {}\n\n", json!({"object": "chat.completion.chunk", "choices": [], "usage": usage})))
    }

    /// Ends the stream properly, with a finish reason such as `stop`, `tool_calls` or `length`.
    pub fn finish(self, reason: &str) -> Self {
        self.bytes(chunk(json!({}), Some(reason)) + "data: [DONE]\n\n")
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

/// One event of a stream, as it is on the wire.
pub fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    let body =
        json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted", "choices": [choice]});
    format!("data: {body}\n\n")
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
