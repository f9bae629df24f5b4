//! The subagents of a `delegate` call, as the parent's log tells of them.

use askama::{Template, filters::HtmlSafe};
use schemas::{
    TaskId,
    delegation::{ChildState, Delegated, Need},
    text::preview,
    timeline::Awaited,
};
use serde_json::Value;

use super::conversation::CallState;
use crate::show;

#[derive(Default, Template)]
#[template(path = "chat/subagents.html")]
pub(super) struct Subagents(Vec<Subagent>);

impl HtmlSafe for Subagents {}

struct Subagent {
    id: TaskId,
    brief: String,
    state: ChildState,
}

impl Subagents {
    pub(super) fn of(delegated: Delegated, arguments: &Value) -> Self {
        let children = delegated.children.into_iter().enumerate().map(|(at, child)| Subagent {
            id: child.task_id,
            brief: preview(arguments["briefs"][at].as_str().unwrap_or_default().trim(), 160),
            state: ChildState::default(),
        });
        Self(children.collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn update(&mut self, id: &TaskId, state: ChildState) {
        if let Some(child) = self.0.iter_mut().find(|child| child.id == *id) {
            child.state = state;
        }
    }

    /// A call that finishes before its subagents was stopped, and they with it.
    pub(super) fn conclude(&mut self) {
        for child in self.0.iter_mut().filter(|child| !child.state.has_ended()) {
            let (text, spent, labels, suspicion) = Default::default();
            child.state =
                ChildState::Ended { status: schemas::task::TaskStatus::Cancelled, text, spent, labels, suspicion };
        }
    }

    /// The calls beneath that wait for a person.
    pub(super) fn waiting(&self) -> Vec<CallState> {
        let state = |Need { call_id, awaited, .. }: &Need| match awaited {
            Awaited::Approval { approval_id } => CallState::Held(approval_id.clone()),
            Awaited::Answer { question_id } => CallState::Asking(question_id.clone()),
            Awaited::Review => CallState::InDoubt(call_id.clone()),
        };
        self.0.iter().flat_map(|child| child.state.needs()).map(state).collect()
    }
}

impl Subagent {
    fn status(&self) -> String {
        match &self.state {
            ChildState::Ended { status, .. } => status.to_string(),
            ChildState::Unfinished { needs, .. } if needs.is_empty() => "running".into(),
            ChildState::Unfinished { .. } => "pending".into(),
        }
    }
}
