//! A person's word on a task. Each reply is held for a moment, until the task has taken that word up.

use schemas::{
    ApprovalId, CallId, Problem, TaskId,
    permissions::{Approval, ApprovalStatus, Choice, ResolveApproval},
    questions::{AnswerQuestion, Question},
    receipts::{Effect, Resolution, ResolveEffect},
    session::CancelTask,
    task::Task,
};
use serde_json::Value;

use crate::{Caller, Waiter};

impl Caller {
    /// Decides a held call, or an edit of it.
    pub async fn decide(
        &self,
        id: ApprovalId,
        decision: Choice,
        arguments: Option<Value>,
    ) -> Result<Approval, Problem> {
        let request = ResolveApproval { id, decision, arguments, ticket: self.gateway.ticket() };
        let approval = self.ask(&request).await?;
        if approval.id == request.id && approval.status == ApprovalStatus::Pending {
            return Ok(approval);
        }
        let edited = approval.call_id.before_edit().filter(|_| approval.id != request.id);
        for task in [&approval.task_id].into_iter().chain(approval.root.as_ref().map(|root| &root.task_id)) {
            Waiter::new(self, task).until_taken_up(edited.as_ref().unwrap_or(&approval.call_id)).await;
        }
        Ok(approval)
    }

    pub async fn answer_question(&self, request: &AnswerQuestion) -> Result<Question, Problem> {
        request.validate()?;
        let question = self.ask(request).await?;
        Waiter::new(self, &question.task_id).until_taken_up(&question.call_id).await;
        Ok(question)
    }

    pub async fn resolve_effect(&self, id: CallId, resolution: Resolution) -> Result<Effect, Problem> {
        let effect = self.ask(&ResolveEffect { id, resolution, ticket: self.gateway.ticket() }).await?;
        Waiter::new(self, &effect.task_id).until_taken_up(&effect.id).await;
        Ok(effect)
    }

    pub async fn cancel_task(&self, id: TaskId) -> Result<Task, Problem> {
        let waiter = Waiter::new(self, &id);
        let task = self.ask(&CancelTask { id }).await?;
        Ok(waiter.until_ended(task).await)
    }
}
