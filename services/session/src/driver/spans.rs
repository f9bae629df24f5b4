//! The spans of tasks and of their waits. They outlast any process, so they are read from the log when they end.

use std::collections::{BTreeSet, HashMap};

use bus::trace::{Scope, Span};
use schemas::{
    CallId, Context, TaskId, Timestamp,
    catalogue::spans::{WAIT, key},
    event::{Entry, Event},
    task::{Surface, Task},
};
use serde::{Deserialize, Serialize};

use crate::turn::task_of;

/// A second fold over a session's log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Spans(HashMap<TaskId, Traced>);

#[derive(Clone, Serialize, Deserialize)]
struct Traced {
    requester: Context,
    agent: String,
    surface: Surface,
    /// By call, or by none for a wait on the model.
    waits: Vec<(Option<CallId>, Wait)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Wait {
    cause: String,
    since: Timestamp,
}

impl Spans {
    pub(super) fn scope(&self, task: Option<&TaskId>) -> Scope {
        let traced = task.and_then(|task| self.0.get_key_value(task));
        traced.map(|(task, traced)| Scope::of_task(&traced.requester, task)).unwrap_or_default()
    }

    pub(super) fn forget(&mut self, tasks: &BTreeSet<TaskId>) {
        self.0.retain(|task, _| !tasks.contains(task));
    }

    /// Records the spans that `entry` ends, if it `is_owed`. After a crash that may repeat one, with the same id.
    pub(super) fn apply(&mut self, entry: &Entry, is_owed: bool) {
        for event in &entry.events {
            if let Event::TaskAccepted(task) = event {
                let (requester, agent) = (task.requester.clone(), task.agent.clone());
                self.0
                    .insert(task.task_id.clone(), Traced { requester, agent, surface: task.surface, waits: [].into() });
            }
            let Some((task, traced)) = task_of(event).and_then(|task| Some((task, self.0.get_mut(task)?))) else {
                continue;
            };
            let ended = traced.end_waits(event);
            traced.begin_wait(event, entry.at);
            if is_owed {
                ended.into_iter().for_each(|(call, wait)| traced.record_wait(task, call, &wait, entry.at));
                if let Event::TaskEnded { task } = event {
                    traced.record(task, entry.at);
                }
            }
        }
    }
}

impl Traced {
    fn begin_wait(&mut self, event: &Event, since: Timestamp) {
        let (call, cause) = match event {
            Event::CallHeld { call_id, .. } => (Some(call_id), "approval"),
            Event::QuestionAsked { call_id, .. } => (Some(call_id), "question"),
            Event::CallInDoubt { call_id, .. } => (Some(call_id), "review"),
            Event::Delegated(delegated) => (Some(&delegated.call_id), "subagents"),
            Event::ModelDeferred { .. } => (None, "rate_limit"),
            _ => return,
        };
        self.waits.retain(|(waiting, _)| waiting.as_ref() != call);
        self.waits.push((call.cloned(), Wait { cause: cause.into(), since }));
    }

    fn end_waits(&mut self, event: &Event) -> Vec<(Option<CallId>, Wait)> {
        let ends = |call: Option<&CallId>| match event {
            Event::CallWoken { call_id, .. }
            | Event::CallEdited { call_id, .. }
            | Event::CallFinished { call_id, .. } => call == Some(call_id),
            Event::ModelResumed { .. } => call.is_none(),
            other => matches!(other, Event::TaskEnded { .. }),
        };
        self.waits.extract_if(.., |(call, _)| ends(call.as_ref())).collect()
    }

    fn record_wait(&self, task: &TaskId, call: Option<CallId>, wait: &Wait, until: Timestamp) {
        let mut span = Span::beneath(Scope::of_task(&self.requester, task), &WAIT);
        span.about(&wait.cause).lasting(wait.since, until).identified_by(format_args!("{call:?} {}", wait.since));
        if let Some(call) = call {
            span.text(key::CALL, call);
        }
    }

    fn record(&self, task: &Task, ended_at: Timestamp) {
        let mut span = Span::of_task(&self.requester, &task.id);
        span.about(&self.agent).lasting(task.created_at, ended_at);
        span.text(key::AGENT, &self.agent).text(key::CONVERSATION, &task.session_id);
        span.text(key::ORG, &self.requester.org).text(key::SURFACE, self.surface).text(key::STATUS, task.status);
        span.value(key::INPUT_TOKENS, task.usage.input_tokens).value(key::OUTPUT_TOKENS, task.usage.output_tokens);
        if let Some(problem) = &task.error {
            span.fail(problem.code);
        }
    }
}
