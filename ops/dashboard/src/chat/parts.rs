//! A turn as HTML, in parts that a page can replace one by one.

use std::borrow::Borrow;

use askama::Template;
use gateway::PICTURES;
use schemas::{
    Problem, TaskId,
    artifact::Artifact,
    permissions::{ApprovalStatus, GetApproval},
    questions::{GetQuestion, QuestionStatus},
    receipts::{EffectStatus, GetEffect},
    task::TaskStatus,
    text::preview,
};
use serde::Serialize;
use serde_json::Value;

use super::conversation::{Call, CallState, Part, Stage, Turn};
use crate::{
    approvals::{approval_card, effect_card, question_card},
    markdown::{self, Markdown},
    show,
    visitor::Visitor,
};

pub(super) const PROMPT_BYTES_SHOWN: usize = 32 << 10;
const ASIDE_BYTES_SHOWN: usize = 32 << 10;
const CALL_BYTES_SHOWN: usize = 8 << 10;

/// Each part is one element with an id. The status is last.
#[derive(Serialize)]
pub(super) struct TurnView {
    pub(super) task: TaskId,
    pub(super) parts: Vec<String>,
}

#[derive(Template)]
#[template(path = "chat/prompt.html")]
struct PromptView<'a> {
    turn: &'a Turn,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<div id="text-{{ id }}" class="chat-text">{{ text }}</div>"#)]
struct TextView<'a> {
    id: &'a str,
    text: Markdown,
}

#[derive(Template)]
#[template(path = "chat/call.html")]
struct CallView<'a> {
    call: &'a Call,
    /// The form by which a person settles the call.
    card: Result<Option<String>, Problem>,
    /// The same, for its subagents' calls.
    beneath: Vec<Result<Option<String>, Problem>>,
}

#[derive(Template)]
#[template(path = "chat/status.html")]
struct StatusView<'a> {
    turn: &'a Turn,
}

#[derive(Template)]
#[template(path = "chat/files.html")]
struct Files<'a> {
    files: &'a [Artifact],
}

impl askama::filters::HtmlSafe for Files<'_> {}

#[derive(Template)]
#[template(path = "chat/aside.html")]
pub(super) struct Aside<'a> {
    label: &'a str,
    text: String,
}

pub(super) fn aside(label: &str, text: impl Into<String>) -> Aside<'_> {
    Aside { label, text: text.into() }
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<button class="quiet" form="forking" name="at" value="{{ at }}">{{ label }}</button>"#
)]
pub(super) struct ForkButton {
    at: usize,
    label: &'static str,
}

pub(super) fn fork_button(at: impl Borrow<usize>, label: &'static str) -> ForkButton {
    ForkButton { at: *at.borrow(), label }
}

fn files(files: &[Artifact]) -> Files<'_> {
    Files { files }
}

fn is_picture(file: &Artifact) -> bool {
    PICTURES.contains(&file.media_type.as_str())
}

impl TurnView {
    /// The parts that have changed since the first `known` events.
    pub(super) async fn render(visitor: &Visitor, turn: &Turn, known: u64) -> Result<Self, Problem> {
        let submission = &turn.submission;
        let mut parts = Vec::from_iter((turn.accepted > known).then(|| PromptView { turn }.render()));
        for (changed, part) in turn.parts.iter().filter(|(changed, _)| *changed > known) {
            parts.push(match part {
                Part::Text(id, text) => {
                    TextView { id: id.as_str(), text: markdown::render(text).citing(turn.citations()) }.render()
                }
                Part::Aside(label, text) => {
                    Ok(format!(r#"<div id="aside-{changed}" class="chat-aside">{}</div>"#, aside(label, text)))
                }
                Part::Call(call) => {
                    let back = format!("chat/{}", submission.session_id);
                    let mut beneath = Vec::new();
                    for state in call.subagents.waiting() {
                        beneath.push(card(visitor, &state, &back).await);
                    }
                    CallView { call, card: card(visitor, &call.state, &back).await, beneath }.render()
                }
            });
        }
        parts.push(StatusView { turn }.render());
        let parts = parts.into_iter().collect::<Result<_, _>>().map_err(Problem::internal)?;
        Ok(Self { task: submission.task_id.clone(), parts })
    }
}

/// Nothing once the matter is settled, which the log learns a moment later.
async fn card(visitor: &Visitor, state: &CallState, back: &str) -> Result<Option<String>, Problem> {
    Ok(match state {
        CallState::Held(id) => {
            let approval = visitor.read(&GetApproval { id: id.clone() }).await?;
            (approval.status == ApprovalStatus::Pending).then(|| approval_card(&approval, back).to_string())
        }
        CallState::Asking(id) => {
            let question = visitor.read(&GetQuestion { id: id.clone() }).await?;
            (question.status == QuestionStatus::Pending).then(|| question_card(&question, back).to_string())
        }
        CallState::InDoubt(id) => {
            let effect = visitor.read(&GetEffect { id: id.clone() }).await?;
            (effect.status == EffectStatus::Unknown).then(|| effect_card(&effect, back).to_string())
        }
        CallState::Running | CallState::Finished(_) => None,
    })
}

impl CallView<'_> {
    fn status(&self) -> &'static str {
        match &self.call.state {
            CallState::Running => "running",
            CallState::Held(_) | CallState::Asking(_) => "pending",
            CallState::InDoubt(_) => "unknown",
            CallState::Finished(output) if output.is_error => "failed",
            CallState::Finished(_) => "succeeded",
        }
    }

    /// The argument that best tells this call from others of its tool.
    fn gist(&self) -> String {
        let arguments = &self.call.arguments;
        let named = ["path", "command", "url", "pattern"].into_iter().find_map(|name| arguments[name].as_str());
        let any = || arguments.as_object()?.values().find_map(Value::as_str);
        show::exact(preview(named.or_else(any).unwrap_or_default(), 160))
    }
}

pub(super) fn excerpt(text: impl AsRef<str>) -> String {
    show::exact(preview(text.as_ref(), CALL_BYTES_SHOWN).replace("\r\n", "\n"))
}
