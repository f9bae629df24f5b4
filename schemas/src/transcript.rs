//! A log as people read it: everything that was said, whatever has been compacted since. Transcripts, exports, pages
//! and forks all number a session's messages by this one fold.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CallId, Problem, SessionId, TaskId,
    event::{Event, Submission},
    message::{Message, Origin, Part, Role},
    task::TaskStatus,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "TranscriptItem")]
pub enum Item {
    Message {
        /// From 1. A fork's `at` names one.
        number: usize,
        /// Null for a message that a fork started with.
        task_id: Option<TaskId>,
        /// The name of the model that wrote a reply.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(flatten)]
        message: Message,
    },
    /// From here on, the model was shown this in place of the oldest messages.
    Compaction {
        summary: Message,
        /// Why no summary could be written, in which case `summary` marks a cut.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<Problem>,
    },
    /// The messages that follow answer an earlier task's prompt again.
    Retry { task_id: TaskId, of: TaskId },
    /// A task failed or was cancelled.
    Stop { task_id: TaskId, status: TaskStatus, error: Option<Problem> },
    /// The conversation goes on in another session, whose messages are numbered afresh.
    Move { to: SessionId },
}

#[derive(Default)]
pub struct Scribe {
    count: usize,
    /// What each queued task will open with.
    openings: HashMap<TaskId, Opening>,
    /// The latest reply's calls, until the last has its result.
    calls: Vec<(CallId, Option<Part>)>,
    caller: Option<TaskId>,
}

enum Opening {
    Prompt(Message),
    Retry(TaskId),
    /// It has moved here, with its prompt among the fork's messages.
    Nothing,
}

impl Scribe {
    /// The number of the latest message.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn awaits_results(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn take(&mut self, event: &Event) -> Vec<Item> {
        let item = match event {
            Event::Forked(forked) => {
                return forked.messages.iter().map(|message| self.number(None, None, message.clone())).collect();
            }
            Event::TaskAccepted(submission) => {
                self.openings.insert(submission.task_id.clone(), Opening::of(submission));
                None
            }
            Event::TaskStarted { task_id, .. } => match self.openings.remove(task_id) {
                Some(Opening::Prompt(prompt)) => Some(self.number(Some(task_id.clone()), None, prompt)),
                Some(Opening::Retry(of)) => Some(Item::Retry { task_id: task_id.clone(), of }),
                Some(Opening::Nothing) | None => None,
            },
            Event::ModelReplied { task_id, message, routing, .. } if !message.parts.is_empty() => {
                let calls = message.parts.iter().filter_map(|part| match part {
                    Part::ToolCall { id, .. } => Some((id.clone(), None)),
                    _ => None,
                });
                (self.calls, self.caller) = (calls.collect(), Some(task_id.clone()));
                let model = routing.as_ref().map(|routing| routing.model.clone());
                Some(self.number(Some(task_id.clone()), model, message.clone()))
            }
            Event::CallFinished { call_id, tool, output, .. } => {
                let call_id = call_id.as_proposed();
                if let Some((_, result)) = self.calls.iter_mut().find(|(id, _)| *id == call_id) {
                    *result = Some(Part::ToolResult { call_id, tool: tool.clone(), output: output.clone() });
                }
                if self.calls.iter().all(|(_, result)| result.is_some()) { self.finish() } else { None }
            }
            Event::Compacted { summary, failure, .. } => {
                Some(Item::Compaction { summary: summary.clone(), failure: failure.clone() })
            }
            Event::Moved(moved) => Some(Item::Move { to: moved.to.clone() }),
            Event::TaskEnded { task } if task.status != TaskStatus::Completed => {
                self.openings.remove(&task.id);
                Some(Item::Stop { task_id: task.id.clone(), status: task.status, error: task.error.clone() })
            }
            _ => None,
        };
        Vec::from_iter(item)
    }

    /// The results that have come so far, for a log that ends with calls still open.
    pub fn finish(&mut self) -> Option<Item> {
        let parts: Vec<_> = self.calls.drain(..).filter_map(|(_, result)| result).collect();
        (!parts.is_empty()).then(|| self.number(self.caller.clone(), None, Message { role: Role::Tool, parts }))
    }

    fn number(&mut self, task_id: Option<TaskId>, model: Option<String>, mut message: Message) -> Item {
        // Only the provider can read the rest of a model's reasoning, and the prompt's own text lists its files.
        message.parts.retain_mut(|part| match part {
            Part::Reasoning(reasoning) => {
                reasoning.opaque.clear();
                !reasoning.text.trim().is_empty()
            }
            other => !matches!(other, Part::File { .. }),
        });
        self.count += 1;
        Item::Message { number: self.count, task_id, model, message }
    }
}

impl Opening {
    fn of(submission: &Submission) -> Self {
        match submission.sequel.as_deref().filter(|sequel| sequel.place.is_some()) {
            Some(_) if submission.progress().is_some() => Self::Nothing,
            sequel => match sequel.and_then(|sequel| sequel.retry_of.clone()) {
                Some(of) => Self::Retry(of),
                None => Self::Prompt(submission.opening()),
            },
        }
    }
}

impl Submission {
    /// Its prompt, and then a list of its attachments. Their names may come from anyone.
    pub fn opening(&self) -> Message {
        // A subagent's brief is to be followed, so it is not wrapped, but its taint passes on.
        let (origin, tainted) =
            self.parent.as_ref().map_or((Origin::User, false), |parent| (Origin::Model, parent.terms.tainted));
        let mut message =
            Message { role: Role::User, parts: vec![Part::Text { text: self.prompt.clone(), origin, tainted }] };
        if !self.attachments.is_empty() {
            let lines: Vec<_> = self.attachments.iter().map(|artifact| format!("Attached {artifact}")).collect();
            message.parts.push(Part::Text { text: lines.join("\n"), origin: Origin::User, tainted: true });
        }
        message.parts.extend(self.briefing.iter().flat_map(|briefing| briefing.parts()));
        message
    }
}
