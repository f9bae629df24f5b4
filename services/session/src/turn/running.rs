//! The task that a session has started: its open calls, what it waits for and what it has used.

use std::{sync::Arc, time::Duration};

use schemas::{
    ApprovalId, CallId, QuestionId, Timestamp,
    call::{LogPosition, ToolCall, ToolOutput},
    delegation::Family,
    event::{Event, OfferedTool, Submission},
    memory::Recollection,
    message::{Message, Origin, Part, Role},
    perimeter::Exposure,
    task::Usage,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Action, children::Brood, prompt, replay::Made};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Turn {
    pub(super) submission: Arc<Submission>,
    pub(super) tools: Arc<[OfferedTool]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) withheld: Vec<OfferedTool>,
    pub(super) usage: Usage,
    /// Where the task's prompt is in the history.
    pub(super) prompt_at: usize,
    /// Rises whenever a model call ends, so that a late answer to an earlier one is not taken.
    pub(super) round: u32,
    pub(super) calls: Vec<OpenCall>,
    pub(super) made: Vec<Made>,
    /// The calls that the latest entry closed.
    pub(super) just_closed: Vec<Arc<ToolCall>>,
    pub(super) deferred_until: Option<Timestamp>,
    pub(super) deferrals: u32,
    pub(super) compacting: Option<usize>,
    pub(super) forks_when_compacted: bool,
    /// Since the last reply.
    pub(super) compactions: u32,
    pub(super) worked: Duration,
    /// The tier that `auto` chose.
    pub(super) tier: Option<String>,
    /// An answer has missed the task's schema, so the next is the last.
    pub(super) was_refused: bool,
    pub(super) family: Family,
    /// The answer that a retry has taken out of the history.
    pub(super) displaced: Vec<Arc<Message>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) recollection: Option<Recollection>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct OpenCall {
    pub(super) call: Arc<ToolCall>,
    /// The call as the model made it, if a person has edited it since.
    proposed: Option<Arc<ToolCall>>,
    /// Rises with each wake-up, so that a "held" which a person has overtaken is not taken.
    round: u32,
    pub(super) stage: Stage,
    /// A driver that was replaced may live on, and run the call once it is approved, with no word in the log.
    has_changed_hands: bool,
    pub(super) seeks_leave: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    Runnable,
    Held(ApprovalId),
    InDoubt,
    Asking(QuestionId),
    Delegating(Brood),
    Finished(Arc<ToolOutput>),
}

impl Turn {
    pub(super) fn new(submission: Arc<Submission>, tools: &[OfferedTool], prompt_at: usize) -> Self {
        Self {
            submission,
            tools: tools.iter().filter(|tool| !tool.withheld).cloned().collect(),
            withheld: tools.iter().filter(|tool| tool.withheld).cloned().collect(),
            usage: Usage::default(),
            prompt_at,
            round: 0,
            calls: Vec::new(),
            made: Vec::new(),
            just_closed: Vec::new(),
            deferred_until: None,
            deferrals: 0,
            compacting: None,
            forks_when_compacted: false,
            compactions: 0,
            worked: Duration::ZERO,
            tier: None,
            was_refused: false,
            family: Family::default(),
            displaced: Vec::new(),
            recollection: None,
        }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::ModelDeferred { until, .. } => {
                self.deferred_until = Some(*until);
                self.deferrals += 1;
                self.round += 1;
            }
            Event::ModelResumed { .. } => self.deferred_until = None,
            Event::CallHeld { call_id, approval_id, .. } => self.stage(call_id, Stage::Held(approval_id.clone())),
            Event::CallEdited { call_id, replacement, arguments, .. } => self.replace(call_id, replacement, arguments),
            Event::CallInDoubt { call_id, .. } => self.stage(call_id, Stage::InDoubt),
            Event::QuestionAsked { call_id, question_id, .. } => {
                self.stage(call_id, Stage::Asking(question_id.clone()))
            }
            Event::CallWoken { call_id, .. } => self.stage(call_id, Stage::Runnable),
            Event::Delegated(delegated) => self.take_children(delegated),
            Event::ChildrenQueued { call_id, .. } => self.mark_queued(call_id),
            Event::ChildChanged(changed) => self.take_news(changed),
            Event::CompactionStarted { replaces, forks, .. } => {
                (self.compacting, self.forks_when_compacted) = (Some(*replaces), *forks);
                self.compactions += 1;
                self.round += 1;
            }
            _ => {}
        }
        self.review_needs();
    }

    pub(super) fn stage(&mut self, call_id: &CallId, stage: Stage) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call_id) {
            open.round += 1;
            open.stage = stage;
        }
    }

    /// The new call keeps the old one's place among the reply's calls.
    fn replace(&mut self, call_id: &CallId, replacement: &CallId, arguments: &Value) {
        if let Some(open) = self.calls.iter_mut().find(|open| open.call.id == *call_id) {
            let call =
                ToolCall { id: replacement.clone(), arguments: arguments.clone(), ..ToolCall::clone(&open.call) };
            open.proposed.get_or_insert(std::mem::replace(&mut open.call, Arc::new(call)));
        }
    }

    pub(super) fn call(
        &self,
        id: &CallId,
        position: LogPosition,
        tool: &str,
        arguments: Value,
        exposure: &Exposure,
    ) -> ToolCall {
        let Submission { session_id, task_id, surface, agent, .. } = &*self.submission;
        ToolCall {
            id: id.clone(),
            session_id: session_id.clone(),
            task_id: task_id.clone(),
            position,
            tool: tool.into(),
            arguments,
            surface: *surface,
            agent: agent.clone(),
            mandate: self.mandate(),
            remit: self.remit(),
            exposure: exposure.clone(),
        }
    }

    /// Closes them with no result for the model.
    pub(super) fn drop_calls(&mut self) {
        self.just_closed.extend(self.calls.drain(..).map(|open| open.call));
        self.review_needs();
    }

    pub(super) fn open_call(&mut self, call: ToolCall, seeks_leave: bool) {
        self.calls.push(OpenCall {
            call: Arc::new(call),
            proposed: None,
            round: 0,
            stage: Stage::Runnable,
            has_changed_hands: false,
            seeks_leave,
        });
    }

    pub(super) fn change_hands(&mut self) {
        let under_way = self.calls.iter_mut().filter(|open| open.stage == Stage::Runnable);
        under_way.for_each(|open| open.has_changed_hands = true);
    }

    /// Returns all of the reply's results, if this was the last.
    pub(super) fn close_call(&mut self, call_id: &CallId, output: &ToolOutput) -> Option<Message> {
        let open = self.calls.iter_mut().find(|open| open.call.id == *call_id)?;
        let output = Arc::new(output.clone());
        if !open.has_surely_not_run() {
            self.made.push((open.call.clone(), output.clone()));
            // A replay's model knows nothing of the edit, and will make its own call again.
            self.made.extend(open.proposed.clone().zip(open.notice_of_edit()).map(|(proposed, notice)| {
                (proposed, Arc::new(ToolOutput { text: notice + &output.text, ..ToolOutput::clone(&output) }))
            }));
        }
        // Subagents that are cut off never say what they used.
        self.family.charged = self.family.charged + open.brood().map(Brood::promised).unwrap_or_default();
        open.stage = Stage::Finished(output);
        self.just_closed.push(open.call.clone());
        self.review_needs();
        if self.unfinished().next().is_some() {
            return None;
        }
        Some(Message { role: Role::Tool, parts: self.calls.drain(..).flat_map(OpenCall::into_result).collect() })
    }

    pub(super) fn actions(&self) -> Vec<Action> {
        let (task_id, round) = (self.submission.task_id.clone(), self.round);
        if !self.calls.is_empty() {
            return self.calls.iter().filter_map(OpenCall::action).collect();
        }
        match (self.deferred_until, self.compacting) {
            (Some(_), _) => Vec::new(),
            (None, Some(replaces)) => vec![Action::Summarise { task_id, round, replaces }],
            (None, None) => vec![Action::Think { task_id, round }],
        }
    }

    pub(super) fn unfinished(&self) -> impl Iterator<Item = &OpenCall> {
        self.calls.iter().filter(|open| !matches!(open.stage, Stage::Finished(_)))
    }
}

impl OpenCall {
    fn action(&self) -> Option<Action> {
        match &self.stage {
            Stage::Runnable => Some(Action::Call { call_id: self.call.id.clone(), round: self.round }),
            Stage::Delegating(brood) if !brood.is_queued => Some(Action::Dispatch { call_id: self.call.id.clone() }),
            _ => None,
        }
    }

    pub(super) fn has_surely_not_run(&self) -> bool {
        matches!(self.stage, Stage::Held(_)) && !self.has_changed_hands
    }

    fn notice_of_edit(&self) -> Option<String> {
        Some(prompt::notice_of_edit(&self.proposed.as_ref()?.arguments, &self.call.arguments))
    }

    /// The result answers the call that the model made. The notice of an edit stands apart, as it is never untrusted.
    fn into_result(self) -> Vec<Part> {
        let notice = self.notice_of_edit().map(|text| Part::Text { text, origin: Origin::User, tainted: false });
        let Stage::Finished(output) = self.stage else { return Vec::new() };
        let (call_id, tool) = (self.proposed.as_ref().unwrap_or(&self.call).id.clone(), self.call.tool.clone());
        notice.into_iter().chain([Part::ToolResult { call_id, tool, output: Arc::unwrap_or_clone(output) }]).collect()
    }
}
