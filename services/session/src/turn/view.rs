//! What the rest of the service may read from a session.

use std::sync::Arc;

use schemas::{
    CallId, OrgId, SessionId, TaskId, Timestamp,
    call::ToolCall,
    event::{OfferedTool, SessionState, Submission},
    memory::MEMORY_MISSING,
    message::Message,
    session::SessionSummary,
    task::{Task, TaskStatus},
};

use super::{Ended, Session, running::Turn};

impl Session {
    pub fn id(&self) -> &SessionId {
        &self.summary.id
    }

    pub fn org(&self) -> &OrgId {
        &self.org
    }

    pub fn summary(&self) -> &SessionSummary {
        &self.summary
    }

    /// Rises with each entry. It follows the clock, so it also rises past entries that the broker has lost.
    pub fn version(&self) -> i64 {
        self.version
    }

    pub fn history(&self) -> &[Arc<Message>] {
        &self.history
    }

    /// The task that is running or parked, or else the one that runs next.
    pub fn current(&self) -> Option<&Arc<Submission>> {
        self.turn.as_ref().map(|turn| &turn.submission).or(self.queue.front())
    }

    /// The model that the running task asks for.
    pub fn model(&self) -> Option<&String> {
        let Turn { tier, submission, .. } = self.turn.as_ref()?;
        tier.as_ref().or(submission.model.as_ref()).or_else(|| submission.charter.as_ref()?.definition.model.as_ref())
    }

    pub fn offered_tools(&self) -> Arc<[OfferedTool]> {
        self.turn.as_ref().map(|turn| turn.tools.clone()).unwrap_or_default()
    }

    pub fn open_call(&self, id: &CallId) -> Option<&Arc<ToolCall>> {
        self.turn.as_ref()?.unfinished().map(|open| &open.call).find(|call| call.id == *id)
    }

    pub fn deferred_until(&self) -> Option<Timestamp> {
        self.turn.as_ref()?.deferred_until
    }

    pub fn ended(&self, id: &TaskId) -> Option<&Arc<Ended>> {
        self.ended.get(id)
    }

    pub fn submission(&self, id: &TaskId) -> Option<&Arc<Submission>> {
        let mut open = self.turn.iter().map(|turn| &turn.submission).chain(&self.queue);
        open.find(|open| open.task_id == *id).or_else(|| self.ended(id)?.submission.as_ref())
    }

    /// The tasks that changed under one input.
    pub fn touched_by(&self, input: &str) -> impl Iterator<Item = &TaskId> + use<'_> {
        self.touched.get(input).into_iter().flatten()
    }

    pub fn task(&self, id: &TaskId) -> Option<Task> {
        if let Some(turn) = self.turn.as_ref().filter(|turn| turn.submission.task_id == *id) {
            return Some(self.running(turn));
        }
        let queued = self.queue.iter().find(|queued| queued.task_id == *id);
        queued.map(|queued| queued.as_queued()).or_else(|| Some(self.ended(id)?.task.clone()))
    }

    pub(super) fn running(&self, turn: &Turn) -> Task {
        let is_parked = self.summary.state == SessionState::ApprovalWait;
        let status = if is_parked { TaskStatus::AwaitingApproval } else { TaskStatus::Running };
        turn.describe(Task {
            status,
            usage: turn.usage,
            notices: Vec::from_iter(
                turn.recollection.as_ref().filter(|given| given.is_missing).map(|_| MEMORY_MISSING.into()),
            ),
            labels: self.exposure.labels.clone(),
            suspicions: self.exposure.suspicions.clone(),
            ..turn.submission.as_queued()
        })
    }
}
