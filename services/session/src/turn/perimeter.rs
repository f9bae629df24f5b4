//! The turn loop's part in the data perimeter: keeping what a session has read, and asking leave to use a model.

use schemas::{
    CallId, Code, MessageId, Problem, TaskId,
    call::{LogPosition, ToolOutput},
    event::Event,
    perimeter::{Exposure, MODEL_LEAVE},
};
use serde_json::json;

use super::{
    Session,
    running::Turn,
    step::{Step, Stepped},
    transition::Trigger,
};

impl Session {
    /// Leave to use a model was given for the labels that the session had then.
    pub(super) fn expose(&mut self, more: Exposure) {
        if !more.labels.is_subset(&self.exposure.labels) {
            self.model_leave.clear();
        }
        self.exposure.absorb(more);
        self.summary.labels.clone_from(&self.exposure.labels);
    }

    pub fn exposure(&self) -> &Exposure {
        &self.exposure
    }

    pub fn model_leave(&self) -> &[String] {
        &self.model_leave
    }

    /// The call is no part of the history, and is never admitted.
    pub(super) fn open_request_for_leave(&mut self, call_id: &CallId, tool: &str) {
        let Some(turn) = &mut self.turn else { return };
        let position = LogPosition { reply: self.replies, message_id: MessageId::derive(&[call_id.as_str()]) };
        let arguments = json!({"labels": self.exposure.labels});
        turn.round += 1;
        // A summary that had to ask is begun again afterwards.
        turn.compactions -= u32::from(turn.compacting.take().is_some());
        turn.open_call(turn.call(call_id, position, tool, arguments, &self.exposure), true);
    }

    /// Whether an open call asks for leave to use a model. No model can make one that does.
    pub fn seeks_leave(&self, call_id: &CallId) -> bool {
        self.turn.iter().flat_map(Turn::unfinished).any(|open| open.call.id == *call_id && open.seeks_leave)
    }

    pub(super) fn settle_leave(&mut self, tool: &str, output: &ToolOutput) {
        self.turn.iter_mut().for_each(Turn::drop_calls);
        self.model_leave.extend((!output.is_error).then(|| tool.to_owned()));
    }
}

impl Step<'_> {
    pub(super) fn seek_leave(&mut self, task_id: TaskId, refusal: &Problem) -> Stepped {
        let wanted = refusal.instance.as_deref().filter(|tool| !self.session.model_leave.contains(tool));
        let Some((turn, tool)) = self.turn().zip(wanted) else { return self.fail(refusal.clone()) };
        let call_id = CallId::derive(&[self.session.id().as_str(), task_id.as_str(), &turn.round.to_string(), tool]);
        self.emit(Event::LeaveSought { task_id, call_id, tool: tool.clone() });
        self.transition(Trigger::CallsMade)
    }

    /// Without the model, the task cannot go on.
    pub(super) fn take_leave(&mut self, call_id: &CallId, output: &ToolOutput) -> Stepped {
        let tool = self.session.open_call(call_id).map(|call| call.tool.clone()).unwrap_or_default();
        self.close_call(call_id, output.clone());
        if !output.is_error {
            return self.review_calls();
        }
        let model = tool.trim_start_matches(MODEL_LEAVE);
        self.fail(Problem::new(
            Code::ModelForbidden,
            format!("the session may not go to the model {model}. {}", output.text),
        ))
    }
}
