//! Taking back the leave of calls whose task has ended.

use std::time::Duration;

use futures::future::try_join_all;
use kit::fail_point::fail_point;
use schemas::{
    CallId, Context, Problem, Timestamp,
    call::ToolCall,
    permissions::{ApprovalStatus, Edit},
};

use super::Gate;
use crate::{
    approvals::{self, edits},
    policy::{Assessment, Ruling},
};

impl Gate {
    /// Also withdraws the edits of these calls, which their session may never have heard of.
    pub(crate) async fn withdraw(&self, context: &Context, calls: &[ToolCall]) -> Result<(), Problem> {
        let mut edited = self.withdraw_these(context, calls).await?;
        while !edited.is_empty() {
            edited = self.withdraw_these(context, &edited).await?;
        }
        Ok(())
    }

    /// The rows go first and the ledger second. A `decide` in flight writes in the other order, so it meets either
    /// the mark or the `deny`, or has already stored the request that this ends. Returns the calls that replaced any.
    async fn withdraw_these(&self, context: &Context, calls: &[ToolCall]) -> Result<Vec<ToolCall>, Problem> {
        let (store, now) = (self.store(context), Timestamp::now());
        let ids: Vec<CallId> = calls.iter().map(|call| call.id.clone()).collect();
        let cases = approvals::withdraw(&store, &ids, now).await?;
        self.outbox.flush();
        fail_point("permissions.after_withdrawal");
        // Cancelling must work while `tools` is away, and a `deny` needs no true fingerprint.
        let view = self.view(context, Duration::ZERO).await.ok();
        try_join_all(calls.iter().map(async |call| {
            let assessment = match &view {
                Some(view) => view.policy.assess(call),
                None => Assessment::of_unknown_tool(call, String::new()),
            };
            self.record(context, call, &assessment, &Ruling::withdrawn()).await
        }))
        .await?;
        for case in cases.iter().filter(|case| !case.settled) {
            approvals::settle(&store, &case.question.id, ApprovalStatus::Withdrawn, now).await?;
        }
        let mut edited = Vec::new();
        for case in &cases {
            let call = calls.iter().find(|call| call.id == case.call_id);
            if let Some((call, Edit { replacement, arguments, .. })) = call.zip(edits::of(&store, case).await?) {
                edited.push(ToolCall { id: replacement, arguments, ..call.clone() });
            }
        }
        Ok(edited)
    }
}
