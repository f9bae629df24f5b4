//! A task's steps and their times: a pure fold over its session's log.
//!
//! The log says when each piece of work ended. The next began then, since a driver acts as soon as it has appended.

#[cfg(test)]
mod tests;

use schemas::{
    CallId, Timestamp,
    event::{Entry, Event},
    message::Part,
    task::{Task, Usage},
    timeline::{Awaited, CallStep, PersonWait, Step, Timeline, Work},
};
use serde_json::Value;

use crate::turn::task_of;

/// `task` and `title` are from its row, and stand for whatever the log does not say.
pub(crate) fn of(task: Task, title: String, log: Vec<Entry>, now: Timestamp) -> Timeline {
    let (id, created_at) = (task.id.clone(), task.created_at);
    let timeline =
        Timeline { task, prompt: title, attachments: Vec::new(), share: None, steps: Vec::new(), until: now };
    let mut replay = Replay { timeline, at: created_at, is_compacting: false };
    replay.begin(Work::Queue);
    for Entry { at, events, .. } in log {
        for event in events.into_iter().filter(|event| task_of(event) == Some(&id)) {
            // Writers' clocks differ, and no step may end before it began.
            replay.at = replay.at.max(at);
            replay.apply(event);
        }
    }
    replay.finish()
}

struct Replay {
    timeline: Timeline,
    at: Timestamp,
    is_compacting: bool,
}

impl Replay {
    fn apply(&mut self, event: Event) {
        match event {
            Event::TaskAccepted(submission) => {
                self.timeline.share = submission.parent.map(|parent| parent.terms.share);
                (self.timeline.prompt, self.timeline.attachments) = (submission.prompt, submission.attachments);
            }
            Event::TaskStarted { .. } | Event::ModelResumed { .. } => self.call_model(),
            Event::ModelReplied { message, usage, routing: answered_by, .. } => {
                if let Some(Step { work: Work::Model { routing, .. }, .. }) = self.timeline.steps.last_mut() {
                    *routing = answered_by;
                }
                self.take_reply(message.text(), usage);
                for part in message.parts {
                    if let Part::ToolCall { id, tool, arguments } = part {
                        self.begin_call(id, tool, arguments, None);
                    }
                }
            }
            Event::ModelDeferred { until, .. } => {
                self.end_open_steps();
                self.begin(Work::Pause { until });
            }
            Event::CompactionStarted { .. } => {
                self.is_compacting = true;
                self.call_model();
            }
            Event::Compacted { summary, usage, .. } => {
                self.take_reply(summary.text(), usage);
                self.is_compacting = false;
                self.call_model();
            }
            Event::LeaveSought { call_id, tool, .. } => {
                self.timeline.steps.pop_if(|step| step.work == unanswered_model());
                self.begin_call(call_id, tool, serde_json::json!({}), None);
            }
            Event::CallHeld { call_id, approval_id, .. } => self.wait(&call_id, Awaited::Approval { approval_id }),
            Event::QuestionAsked { call_id, question_id, .. } => self.wait(&call_id, Awaited::Answer { question_id }),
            Event::CallInDoubt { call_id, .. } => self.wait(&call_id, Awaited::Review),
            Event::CallWoken { call_id, .. } => _ = self.wake(&call_id),
            Event::CallEdited { call_id, replacement, arguments, .. } => {
                let Some(edited) = self.end_call(&call_id) else { return };
                edited.replaced_by = Some(replacement.clone());
                let tool = edited.tool.clone();
                self.begin_call(replacement, tool, arguments, Some(call_id));
            }
            Event::CallFinished { call_id, output, .. } => {
                let Some(call) = self.end_call(&call_id) else { return };
                call.output = Some(output);
                if self.timeline.steps.iter().all(|step| step.ended_at.is_some()) {
                    self.call_model();
                }
            }
            Event::TaskEnded { task } => {
                // The entry that stops a task closes its calls too, and no model is called in between.
                let never_ran = |step: &mut Step| step.started_at == self.at && step.work == unanswered_model();
                self.timeline.steps.pop_if(never_ran);
                self.end_open_steps();
                self.timeline.task = task;
            }
            Event::AnswerRefused { .. } => self.call_model(),
            Event::Delegated(delegated) => {
                let Some((call, _)) = self.wake(&delegated.call_id) else { return };
                call.children = delegated.children.into_iter().map(|child| child.task_id).collect();
            }
            Event::ChildrenQueued { .. } | Event::ChildChanged(_) | Event::Forked(_) | Event::Moved(_) => {}
            Event::StateChanged { .. } | Event::Recalled(_) | Event::Erased { .. } => {}
        }
    }

    fn finish(mut self) -> Timeline {
        self.at = self.at.max(self.timeline.task.ended_at.unwrap_or(self.timeline.until));
        if self.timeline.task.status.has_ended() {
            self.end_open_steps();
        }
        Timeline { until: self.at, ..self.timeline }
    }

    fn begin(&mut self, work: Work) {
        self.timeline.steps.push(Step { started_at: self.at, ended_at: None, work });
    }

    fn end_open_steps(&mut self) {
        for step in &mut self.timeline.steps {
            step.ended_at.get_or_insert(self.at);
            if let Work::Call(call) = &mut step.work {
                end_wait(call, self.at);
            }
        }
    }

    fn call_model(&mut self) {
        self.end_open_steps();
        let compaction = Work::Compaction { summary: String::new(), usage: None };
        self.begin(if self.is_compacting { compaction } else { unanswered_model() });
    }

    fn take_reply(&mut self, reply: String, used: Usage) {
        if let Some(Work::Model { text, usage, .. } | Work::Compaction { summary: text, usage }) =
            self.timeline.steps.last_mut().map(|step| &mut step.work)
        {
            (*text, *usage) = (reply, Some(used));
        }
        self.end_open_steps();
    }

    fn begin_call(&mut self, call_id: CallId, tool: String, arguments: Value, replaces: Option<CallId>) {
        let (output, waits, replaced_by, children) = Default::default();
        self.begin(Work::Call(CallStep { call_id, tool, arguments, output, waits, replaced_by, replaces, children }));
    }

    /// Ends the call's wait, and returns it with its own end.
    fn wake(&mut self, id: &CallId) -> Option<(&mut CallStep, &mut Option<Timestamp>)> {
        let (call, ended_at) = self.timeline.steps.iter_mut().rev().find_map(|step| match &mut step.work {
            Work::Call(call) if call.call_id == *id => Some((call, &mut step.ended_at)),
            _ => None,
        })?;
        end_wait(call, self.at);
        Some((call, ended_at))
    }

    fn wait(&mut self, id: &CallId, awaited: Awaited) {
        let started_at = self.at;
        let Some((call, _)) = self.wake(id) else { return };
        match call.waits.last_mut() {
            // It was woken, and found the same request still open.
            Some(last) if last.awaited == awaited && awaited != Awaited::Review => last.ended_at = None,
            _ => call.waits.push(PersonWait { started_at, ended_at: None, awaited }),
        }
    }

    fn end_call(&mut self, id: &CallId) -> Option<&mut CallStep> {
        let at = self.at;
        let (call, ended_at) = self.wake(id)?;
        *ended_at = Some(at);
        Some(call)
    }
}

fn unanswered_model() -> Work {
    Work::Model { text: String::new(), usage: None, routing: None }
}

fn end_wait(call: &mut CallStep, at: Timestamp) {
    if let Some(wait) = call.waits.last_mut() {
        wait.ended_at.get_or_insert(at);
    }
}
