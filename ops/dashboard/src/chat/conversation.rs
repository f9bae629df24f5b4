//! A session's log, folded into turns. Each part knows the event that last changed it, so a page that has seen so many
//! events can be sent just what it lacks.

use gateway::events::{EventStream, Frame};
use schemas::{
    ActorId, ApprovalId, CallId, MessageId, Problem, QuestionId, SessionId, TaskId, Timestamp,
    call::ToolOutput,
    event::{Event, Submission},
    knowledge::Citation,
    memory::Recollection,
    message,
    task::Task,
    transcript::{Item, Scribe},
};
use serde_json::Value;

use super::subagents::Subagents;
use crate::visitor::Visitor;

const TURNS_SHOWN: usize = 20;

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) turns: Vec<Turn>,
    pub(super) events: u64,
    /// The last event after which no earlier live text stands.
    pub(super) draft_ended: u64,
    /// The messages that a fork started with.
    pub(super) inherited: Vec<message::Message>,
    pub(super) moved_to: Option<SessionId>,
    scribe: Scribe,
}

pub(super) struct Turn {
    pub(super) submission: Submission,
    /// The event that last changed its prompt.
    pub(super) accepted: u64,
    pub(super) changed: u64,
    pub(super) parts: Vec<(u64, Part)>,
    pub(super) stage: Stage,
    /// The numbers of its prompt and of its latest message, at which it can be forked.
    pub(super) asked: Option<usize>,
    pub(super) answered: Option<usize>,
    /// The model that wrote its latest reply.
    pub(super) model: Option<String>,
    pub(super) recollection: Option<Recollection>,
}

pub(super) enum Stage {
    Queued,
    Working,
    Compacting,
    Deferred(Timestamp),
    Moved,
    Ended(Box<Task>),
}

pub(super) enum Part {
    Text(MessageId, String),
    Call(Box<Call>),
    /// A label, and the text that is folded away beneath it.
    Aside(String, String),
}

pub(super) struct Call {
    /// As the model proposed it, whatever edits followed.
    pub(super) id: CallId,
    /// The number of the message that made it.
    pub(super) message: usize,
    pub(super) tool: String,
    pub(super) arguments: Value,
    pub(super) edited_by: Option<ActorId>,
    pub(super) state: CallState,
    pub(super) subagents: Subagents,
}

pub(super) enum CallState {
    Running,
    Held(ApprovalId),
    Asking(QuestionId),
    InDoubt(CallId),
    Finished(ToolOutput),
}

impl Conversation {
    /// The log so far, and the stream of what follows. The session must be one that the visitor may read.
    pub(super) async fn open(visitor: &Visitor, session: &SessionId) -> Result<(Self, EventStream), Problem> {
        let mut stream = EventStream::open(&visitor.caller, session.clone(), 0).await?;
        let mut conversation = Self::default();
        for frame in stream.ready() {
            if let Frame::Stored(stored) = frame {
                conversation.apply(stored.event);
            }
        }
        Ok((conversation, stream))
    }

    pub(super) fn running(&self) -> Option<&TaskId> {
        let running =
            self.turns.iter().rfind(|turn| !matches!(turn.stage, Stage::Queued | Stage::Moved | Stage::Ended(_)));
        running.map(|turn| &turn.submission.task_id)
    }

    /// A page of turns, and how many come before it. The latest page has every turn that can still change.
    pub(super) fn window(&self, before: Option<usize>) -> (usize, &[Turn]) {
        let end = before.unwrap_or(usize::MAX).min(self.turns.len());
        let open = self.turns.iter().position(|turn| before.is_none() && !matches!(turn.stage, Stage::Ended(_)));
        let start = end.saturating_sub(TURNS_SHOWN).min(open.unwrap_or(end));
        (start, &self.turns[start..end])
    }

    pub(super) fn apply(&mut self, event: Event) {
        self.events += 1;
        let now = self.events;
        self.number(&event);
        match event {
            Event::TaskAccepted(submission) => {
                // A task that has moved here brought its prompt along, and its turn shows that.
                let has_moved = submission.progress().is_some();
                let prompt = self.inherited.pop_if(|last| has_moved && last.role == message::Role::User);
                let (asked, stage) = (prompt.map(|_| self.scribe.count()), Stage::Queued);
                let (parts, answered, model, recollection) = Default::default();
                self.turns.push(Turn {
                    submission,
                    accepted: now,
                    changed: now,
                    parts,
                    stage,
                    asked,
                    answered,
                    model,
                    recollection,
                });
            }
            Event::TaskStarted { task_id, .. } | Event::ModelResumed { task_id } => {
                self.enter(&task_id, Stage::Working)
            }
            Event::Compacted { task_id, summary, failure, .. } => {
                self.enter(&task_id, Stage::Working);
                let label = match failure {
                    Some(failure) => format!("Earlier messages were cut, with no summary: {}", failure.title),
                    None => "Earlier messages were summarised to make room".into(),
                };
                if let Some(turn) = self.touch(&task_id) {
                    turn.parts.push((now, Part::Aside(label, summary.text())));
                }
            }
            Event::Recalled(given) => {
                if let Some(turn) = self.touch(&given.task_id) {
                    turn.recollection = Some(given);
                }
            }
            Event::Moved(moved) => {
                self.moved_to = Some(moved.to);
                for turn in self.turns.iter_mut().filter(|turn| !matches!(turn.stage, Stage::Ended(_))) {
                    (turn.stage, turn.changed) = (Stage::Moved, now);
                }
            }
            Event::CompactionStarted { task_id, .. } => self.enter(&task_id, Stage::Compacting),
            Event::ModelDeferred { task_id, until } => self.enter(&task_id, Stage::Deferred(until)),
            Event::TaskEnded { task } => self.enter(&task.id.clone(), Stage::Ended(Box::new(task))),
            Event::ModelReplied { task_id, message_id, message, .. } => {
                self.draft_ended = now;
                let text = Some(message.text()).filter(|text| !text.trim().is_empty());
                let reasoning = message.parts.iter().find_map(|part| match part {
                    message::Part::Reasoning(reasoning) if !reasoning.text.trim().is_empty() => {
                        Some(Part::Aside("Reasoning".into(), reasoning.text.clone()))
                    }
                    _ => None,
                });
                let number = self.scribe.count();
                let calls = message.parts.into_iter().filter_map(|part| match part {
                    message::Part::ToolCall { id, tool, arguments } => Some(Call::begun(id, number, tool, arguments)),
                    _ => None,
                });
                let text = text.map(|text| Part::Text(message_id, text));
                let parts = reasoning.into_iter().chain(text).chain(calls.map(|call| Part::Call(Box::new(call))));
                if let Some(turn) = self.touch(&task_id) {
                    turn.parts.extend(parts.map(|part| (now, part)));
                }
            }
            Event::LeaveSought { task_id, call_id, tool } => {
                let call = Call::begun(call_id, self.scribe.count(), tool, serde_json::json!({}));
                if let Some(turn) = self.touch(&task_id) {
                    turn.parts.push((now, Part::Call(Box::new(call))));
                }
            }
            Event::CallEdited { task_id, call_id, arguments, edited_by, .. } => {
                if let Some(call) = self.touch_call(&task_id, &call_id) {
                    (call.arguments, call.edited_by, call.state) = (arguments, Some(edited_by), CallState::Running);
                }
            }
            Event::CallHeld { task_id, call_id, approval_id, .. } => {
                self.move_call(&task_id, &call_id, CallState::Held(approval_id));
            }
            Event::QuestionAsked { task_id, call_id, question_id, .. } => {
                self.move_call(&task_id, &call_id, CallState::Asking(question_id));
            }
            Event::CallInDoubt { task_id, call_id } => {
                self.move_call(&task_id, &call_id, CallState::InDoubt(call_id.clone()));
            }
            Event::CallWoken { task_id, call_id } => self.move_call(&task_id, &call_id, CallState::Running),
            Event::CallFinished { task_id, call_id, output, .. } => {
                self.move_call(&task_id, &call_id, CallState::Finished(output));
            }
            Event::Delegated(delegated) => {
                if let Some(call) = self.touch_call(&delegated.task_id, &delegated.call_id) {
                    call.subagents = Subagents::of(delegated, &call.arguments);
                }
            }
            Event::ChildChanged(changed) => {
                if let Some(call) = self.touch_call(&changed.task_id, &changed.call_id) {
                    call.subagents.update(&changed.child_id, changed.state);
                }
            }
            Event::ChildrenQueued { .. } | Event::Forked(_) | Event::Erased { .. } => {}
            Event::AnswerRefused { .. } | Event::StateChanged { .. } => {}
        }
    }

    /// Numbers the event's messages as the transcript does.
    fn number(&mut self, event: &Event) {
        for item in self.scribe.take(event) {
            let Item::Message { number, task_id, model, message } = item else { continue };
            let Some(task) = task_id else {
                self.inherited.push(message);
                continue;
            };
            let Some(turn) = self.touch(&task) else { continue };
            turn.answered = Some(number);
            turn.model = model.or(turn.model.take());
            if message.role == message::Role::User {
                (turn.asked, turn.accepted) = (Some(number), turn.changed);
            }
        }
    }

    fn touch(&mut self, task: &TaskId) -> Option<&mut Turn> {
        let turn = self.turns.iter_mut().rfind(|turn| turn.submission.task_id == *task)?;
        turn.changed = self.events;
        Some(turn)
    }

    fn enter(&mut self, task: &TaskId, stage: Stage) {
        let left = self.touch(task).map(|turn| std::mem::replace(&mut turn.stage, stage));
        // A queued task may be withdrawn while another is being answered.
        if matches!(left, Some(Stage::Working)) {
            self.draft_ended = self.events;
        }
    }

    fn touch_call(&mut self, task: &TaskId, id: &CallId) -> Option<&mut Call> {
        let (now, id) = (self.events, id.as_proposed());
        self.touch(task)?.parts.iter_mut().rev().find_map(|(changed, part)| match part {
            Part::Call(call) if call.id == id => {
                *changed = now;
                Some(&mut **call)
            }
            _ => None,
        })
    }

    fn move_call(&mut self, task: &TaskId, id: &CallId, state: CallState) {
        if let Some(call) = self.touch_call(task, id) {
            call.subagents.conclude();
            call.state = state;
        }
    }
}

impl Call {
    fn begun(id: CallId, message: usize, tool: String, arguments: serde_json::Value) -> Self {
        Self {
            id,
            message,
            tool,
            arguments,
            edited_by: None,
            state: CallState::Running,
            subagents: Subagents::default(),
        }
    }
}

impl Turn {
    pub(super) fn last_message(&self) -> Option<usize> {
        self.answered.or(self.asked)
    }

    pub(super) fn citations(&self) -> impl Iterator<Item = &Citation> {
        self.parts.iter().flat_map(|(_, part)| match part {
            Part::Call(call) if let CallState::Finished(output) = &call.state => &output.citations[..],
            _ => &[],
        })
    }

    pub(super) fn is_retry(&self) -> bool {
        self.submission.sequel.as_ref().is_some_and(|sequel| sequel.retry_of.is_some())
    }

    /// Whether a person must act on one of its calls or for a subagent, and no call of its own is running.
    pub(super) fn waits_for_person(&self) -> bool {
        let mut open = self.parts.iter().filter_map(|(_, part)| match part {
            Part::Call(call) if !matches!(call.state, CallState::Finished(_)) => Some(call),
            _ => None,
        });
        let is_waiting =
            |call: &Call| !matches!(call.state, CallState::Running) || !call.subagents.waiting().is_empty();
        open.clone().any(|call| is_waiting(call)) && open.all(|call| is_waiting(call) || !call.subagents.is_empty())
    }
}
