//! Which format a request is in, and its scripted reply in that format.

use serde_json::json;

use super::{
    ModelRequest, Reply, anthropic, chat_completions,
    reply::{Piece, Step, status},
};

pub(super) type Check = fn(&ModelRequest) -> Result<(), String>;

/// A format whose scripts write their own events.
pub struct Wire {
    /// An axum route.
    pub path: &'static str,
    /// What the model's `url` ends in.
    pub base: &'static str,
    /// Names the fault for which the provider would refuse a request.
    pub check: Check,
}

const MESSAGES: &str = "/v1/messages";

pub(super) const BUILT_IN: [Wire; 4] = [
    Wire { path: "/v1/chat/completions", base: "/v1", check: chat_completions::check },
    Wire { path: MESSAGES, base: "/v1", check: anthropic::check },
    Wire { path: "/openai/v1/chat/completions", base: "", check: chat_completions::check_azure },
    Wire { path: "/openai/deployments/{name}/chat/completions", base: "", check: chat_completions::check_azure },
];

pub(super) fn refusal(fault: &str) -> Reply {
    status(400, json!({"type": "error", "error": {"type": "invalid_request_error", "message": fault}}))
}

pub(super) fn find_stale(request: &ModelRequest) -> Option<String> {
    anthropic::find_stale(request).filter(|_| request.uri.path() == MESSAGES)
}

/// Turns each piece into bytes. What opens a stream goes with the first of them.
pub(super) fn render(request: &ModelRequest, steps: &mut [Step]) {
    let usage = steps.iter().rev().find_map(|step| match step {
        Step::Say(Piece::Usage(usage)) => Some(*usage),
        _ => None,
    });
    let mut messages =
        (request.uri.path() == MESSAGES).then(|| anthropic::Writer::new(request, usage.unwrap_or_default()));
    let mut opening = match &messages {
        Some(writer) => writer.opening(),
        None if request.uri.path().starts_with("/openai/") => chat_completions::azure_opening(),
        None => String::new(),
    };
    for step in steps {
        let Step::Say(piece) = step else { continue };
        let events =
            messages.as_mut().map_or_else(|| chat_completions::render(piece, usage), |writer| writer.render(piece));
        *step = Step::Send((std::mem::take(&mut opening) + &events).into());
    }
}
