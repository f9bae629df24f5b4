//! One result for each call.

use receipts::ledger;
use schemas::{
    CallId, Code,
    call::ToolOutput,
    event::{Entry, Event},
    message::{Message, Part},
    questions::{QuestionStatus, Resumption},
    task::{Task, TaskStatus},
};

use super::{Invariant::OneResultPerCall, Record, Sight, Witness};
use crate::world::Node;

impl Witness {
    /// The ledger has committed a transaction on this call.
    pub(crate) fn stored(&self, node: &Node, entry: &ledger::Entry) {
        let (call, result) = (&entry.about.call, entry.result());
        let earlier = std::mem::replace(&mut self.record(call).ledger_result, result.clone());
        if earlier.is_none() && entry.questions.iter().any(|asked| asked.status == QuestionStatus::Withdrawn) {
            node.saw(Sight::QuestionWithdrawn);
        }
        if earlier.is_some() && earlier != result {
            node.violate(OneResultPerCall, format_args!("the ledger changed {call} from {earlier:?} to {result:?}"));
        }
    }

    pub(crate) fn trespassed(&self, call: &CallId) {
        self.record(call).has_trespassed = true;
    }

    pub(crate) fn answer_taken(&self, node: &Node, call: &CallId, answer: &str) {
        if self.record(call).answer.get_or_insert_with(|| answer.into()) != answer {
            node.violate(OneResultPerCall, format_args!("{call} took a second answer"));
        }
    }

    pub(crate) fn resumed(&self, node: &Node, call: &CallId, Resumption { answer, .. }: &Resumption) {
        if self.record(call).answer != *answer {
            node.violate(OneResultPerCall, format_args!("{call} goes on with {answer:?}, which no one said"));
        }
        node.saw(if answer.is_some() { Sight::QuestionAnswered } else { Sight::QuestionExpired });
    }

    pub(crate) fn logged(&self, node: &Node, entry: &Entry) {
        let stops_task = entry.events.iter().any(|event| matches!(event, Event::TaskEnded { .. }));
        for event in &entry.events {
            self.grown(node, event);
            match event {
                Event::ModelReplied { task_id, message, .. } => {
                    calls_in(message).for_each(|call| self.record(call).task = Some(task_id.clone()));
                }
                Event::CallFinished { call_id, output, .. } => self.finished(node, call_id, output, stops_task),
                Event::CallEdited { task_id, call_id, replacement, .. } => {
                    self.record(call_id).has_logged_result = true;
                    self.record(replacement).task = Some(task_id.clone());
                    node.saw(Sight::CallEdited);
                }
                Event::TaskEnded { task } => self.ended(node, task),
                Event::ModelDeferred { .. } => node.saw(Sight::ModelDeferred),
                Event::Compacted { .. } => node.saw(Sight::Compacted),
                _ => {}
            }
        }
    }

    /// A provider refuses a conversation unless each message answers exactly the calls of the one before.
    pub(crate) fn prompted(&self, node: &Node, messages: &[Message]) {
        let mut open = Vec::new();
        for message in messages {
            let results = message.parts.iter().filter_map(|part| match part {
                Part::ToolResult { call_id, .. } => Some(call_id),
                _ => None,
            });
            if !results.eq(open) {
                return node.violate(OneResultPerCall, "a prompt's results do not match its calls");
            }
            open = calls_in(message).collect();
        }
        if !open.is_empty() {
            node.violate(OneResultPerCall, "a prompt ends with open calls");
        }
    }

    fn finished(&self, node: &Node, call: &CallId, output: &ToolOutput, stops_task: bool) {
        node.note(format_args!("{call}: the model reads {:?}", output.text));
        let mut record = self.record(call);
        if std::mem::replace(&mut record.has_logged_result, true) || record.task.is_none() {
            node.violate(OneResultPerCall, format_args!("{call} got a result while it was not open"));
        }
        // The ledger has only the leave to delegate. The session writes the result, and may yet refuse.
        if self.has_delegated(call) || output.text.starts_with("No subagent was started") {
            return;
        }
        let is_stopped = stops_task && output.is_error;
        let is_refused = record.ledger_result.is_none() && output.is_error && !is_stopped;
        if !is_stopped && !is_refused && record.ledger_result.as_ref() != Some(output) {
            node.violate(OneResultPerCall, format_args!("the ledger has {:?} for {call}", record.ledger_result));
        }
        if is_stopped && record.ledger_result.is_none() && !record.admitted.is_empty() {
            node.saw(Sight::StoppedWhileCallRan);
        }
        record.is_said_not_to_have_run = is_refused || output.text.contains("did not run");
        record.check_honesty(node, call);
    }

    fn ended(&self, node: &Node, task: &Task) {
        if !self.ended.borrow_mut().insert(task.id.clone()) {
            node.violate(super::Invariant::EveryTaskEndsOrWaits, format_args!("{} ended twice", task.id));
        }
        for (call, record) in self.calls.borrow().iter() {
            if record.task.as_ref() == Some(&task.id) && !record.has_logged_result {
                node.violate(OneResultPerCall, format_args!("{} ended with no result for {call}", task.id));
            }
        }
        node.saw(match (task.status, &task.error) {
            (TaskStatus::Completed, _) => Sight::TaskCompleted,
            (_, None) => Sight::TaskCancelled,
            (_, Some(problem)) if problem.code == Code::TimeLimit => Sight::TaskOutOfTime,
            (_, Some(_)) => Sight::TaskFailed,
        });
    }
}

impl Record {
    /// A model that is told that a call did not run will make it again. After a `retry`, that is the person's risk.
    pub(super) fn check_honesty(&self, node: &Node, call: &CallId) {
        if self.is_said_not_to_have_run && !self.has_trespassed && self.effects.len() > self.retries.len() {
            node.violate(OneResultPerCall, format_args!("{call} took effect, and its result says that it did not run"));
        }
    }
}

fn calls_in(message: &Message) -> impl Iterator<Item = &CallId> {
    message.parts.iter().filter_map(|part| match part {
        Part::ToolCall { id, .. } => Some(id),
        _ => None,
    })
}
