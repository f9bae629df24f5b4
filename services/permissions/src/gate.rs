//! The one gate. It gathers what the evaluator needs, and has every ruling receipted before anyone hears of it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use bus::Bus;
use futures::future::try_join_all;
use kit::{cache::Cache, fail_point::fail_point, outbox::Outbox, sql::Database};
use schemas::{
    CallId, Context, OrgId, Problem, Timestamp,
    call::ToolCall,
    permissions::{ApprovalStatus, Verdict},
    receipts::{Decision, RecordDecision},
    tools::{GetCatalogue, Preview, PreviewCall},
};

use crate::{
    approvals,
    policy::{Assessment, Policy, Question, Rules, Ruling, judge},
    store::{Case, Content, Store},
};

const VIEW_LIFETIME: Duration = Duration::from_secs(1);
/// Covers the restart of another service. Past it, `session` asks again.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Gate {
    bus: Bus,
    database: Database,
    pub(crate) outbox: Outbox,
    rules: Arc<Rules>,
    approval_lifetime: Duration,
    views: Cache<OrgId, View>,
}

/// All that it takes to allow a call by its tier or by a rule, with no query.
struct View {
    policy: Policy,
    /// A call that this policy allows can have a request only if another policy made it. These are those calls.
    held_by_another: HashSet<CallId>,
}

impl Gate {
    pub(crate) fn new(bus: Bus, database: Database, rules: Rules, approval_lifetime: Duration) -> Self {
        let outbox = Outbox::start(database.clone(), bus.clone());
        Self { bus, database, outbox, rules: Arc::new(rules), approval_lifetime, views: Cache::new(VIEW_LIFETIME) }
    }

    pub(crate) fn store<'a>(&'a self, context: &'a Context) -> Store<'a> {
        Store::new(&self.database, &context.org)
    }

    pub(crate) async fn decide(&self, context: &Context, call: &ToolCall) -> Result<Verdict, Problem> {
        let view = self.view(context, PATIENCE).await?;
        let assessment = view.policy.assess(call);
        if assessment.ruling.decision == Decision::Allow && !view.held_by_another.contains(&call.id) {
            let standing = self.record(context, call, &assessment, &assessment.ruling).await?;
            return final_verdict(standing, assessment.ruling);
        }

        let (store, now) = (self.store(context), Timestamp::now());
        if let Some(case) = approvals::revisit(&store, &call.id, now).await? {
            return self.follow(context, call, &assessment, case, now).await;
        }
        let grants = store.grants_for(&call.tool, &call.session_id, &assessment.fingerprint, now).await?;
        let mut ruling = judge(call, &assessment, None, &grants, now);
        if ruling.decision == Decision::Ask {
            let preview = PreviewCall { tool: call.tool.clone(), arguments: call.arguments.clone() };
            match self.bus.call(context, &preview, PATIENCE).await? {
                Preview::Valid { summary, diff } => {
                    let content = Content { arguments: preview.arguments, summary, diff };
                    return self.hold(context, call, &view.policy, &assessment, content).await;
                }
                Preview::Invalid { reason } => ruling = Ruling::new(Decision::Deny, "invalid", reason),
            }
        }
        final_verdict(self.record(context, call, &assessment, &ruling).await?, ruling)
    }

    /// The rows go first and the ledger second. A `decide` in flight writes in the other order, so it meets either
    /// the mark or the `deny`, or has already stored the request that this ends.
    pub(crate) async fn withdraw(&self, context: &Context, calls: &[ToolCall]) -> Result<(), Problem> {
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
        Ok(())
    }

    /// Puts a call to a person. The receipt comes first, so a request that can be seen always has one.
    async fn hold(
        &self,
        context: &Context,
        call: &ToolCall,
        policy: &Policy,
        assessment: &Assessment,
        content: Content,
    ) -> Result<Verdict, Problem> {
        let standing = self.record(context, call, assessment, &assessment.ruling).await?;
        if standing != Decision::Ask {
            return final_verdict(standing, assessment.ruling.clone());
        }
        let now = Timestamp::now();
        let case = Case {
            question: Question {
                id: approvals::id_of(&context.org, &call.id),
                session_id: call.session_id.clone(),
                tool: call.tool.clone(),
                fingerprint: assessment.fingerprint,
                tier: assessment.tier,
                status: ApprovalStatus::Pending,
                decision: None,
                decided_by: None,
                expires_at: now + self.approval_lifetime,
            },
            task_id: call.task_id.clone(),
            call_id: call.id.clone(),
            reason: assessment.ruling.reason.clone(),
            requester: context.actor.clone(),
            policy: policy.digest(),
            content_bytes: content.bytes(),
            created_at: now,
            ticket: None,
            timers: 0,
            settled: false,
        };
        let stored = approvals::open(&self.store(context), case, &content).await?;
        self.outbox.flush();
        fail_point("permissions.after_request");
        match stored {
            Some(case) if judge(call, assessment, Some(&case.question), &[], now).decision == Decision::Ask => {
                Ok(held(case))
            }
            Some(case) => self.follow(context, call, assessment, case, now).await,
            None => {
                let ruling = Ruling::withdrawn();
                final_verdict(self.record(context, call, assessment, &ruling).await?, ruling)
            }
        }
    }

    /// Decides a call that has been put to a person.
    async fn follow(
        &self,
        context: &Context,
        call: &ToolCall,
        assessment: &Assessment,
        case: Case,
        now: Timestamp,
    ) -> Result<Verdict, Problem> {
        let ruling = judge(call, assessment, Some(&case.question), &[], now);
        let standing = self.record(context, call, assessment, &ruling).await?;
        if (standing, ruling.decision) == (Decision::Ask, Decision::Ask) {
            return Ok(held(case));
        }
        let unanswered = if standing == Decision::Allow { ApprovalStatus::Approved } else { ApprovalStatus::Denied };
        let verdict = final_verdict(standing, ruling)?;
        if !case.settled {
            approvals::settle(&self.store(context), &case.question.id, unanswered, now).await?;
            self.outbox.flush();
        }
        Ok(verdict)
    }

    /// Returns the decision that stands, which is an earlier one if that was final.
    async fn record(
        &self,
        context: &Context,
        call: &ToolCall,
        assessment: &Assessment,
        ruling: &Ruling,
    ) -> Result<Decision, Problem> {
        let request = RecordDecision {
            call: call.clone(),
            fingerprint: assessment.fingerprint,
            tier: assessment.tier,
            decision: ruling.decision,
            basis: ruling.basis.clone(),
            approvers: ruling.approvers.clone(),
        };
        fail_point("permissions.before_receipt");
        let standing = self.bus.call(context, &request, PATIENCE).await?;
        fail_point("permissions.after_receipt");
        Ok(standing)
    }

    async fn view(&self, context: &Context, patience: Duration) -> Result<Arc<View>, Problem> {
        let load = || async {
            let catalogue = self.bus.call(context, &GetCatalogue {}, Duration::ZERO).await?;
            let policy = Policy::new(context.org.clone(), self.rules.clone(), catalogue);
            let held_by_another = self.store(context).held_by_another(&policy.digest()).await?;
            Ok(View { policy, held_by_another })
        };
        // Retried outside the cache, so that an impatient caller never queues behind a patient one.
        bus::retry(patience, || self.views.get(&context.org, load)).await
    }
}

fn held(case: Case) -> Verdict {
    Verdict::Held { approval_id: case.question.id, expires_at: case.question.expires_at }
}

fn final_verdict(standing: Decision, ruling: Ruling) -> Result<Verdict, Problem> {
    match (standing, ruling.decision) {
        (Decision::Allow, _) => Ok(Verdict::Allow),
        (Decision::Deny, Decision::Deny) => Ok(Verdict::Deny { reason: ruling.reason }),
        (Decision::Deny, _) => {
            Ok(Verdict::Deny { reason: "The call was denied earlier, and a denial is final.".into() })
        }
        (Decision::Ask, decision) => Err(Problem::internal(format!("the ledger kept `ask` in place of `{decision}`"))),
    }
}
