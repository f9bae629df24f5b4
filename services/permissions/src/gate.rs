//! The one gate. It gathers what the evaluator needs, and has every ruling receipted before anyone hears of it.

mod decisions;
mod epochs;
mod holding;
mod moves;
mod views;
mod withdrawal;

use std::{sync::Arc, time::Duration};

use bus::Bus;
use epochs::Rulebooks;
pub(crate) use epochs::compile;
use guard::{Subject, dlp::Hits};
use kit::{
    cache::Cache,
    clearance::Clearances,
    config::{ChatGateway, Config},
    fail_point::fail_point,
    metrics,
    outbox::Outbox,
    restores::Restore,
    sql::Database,
};
use schemas::{
    Code, Context, GroupId, Problem, Timestamp,
    access::Access,
    call::ToolCall,
    catalogue::metrics::DECISIONS,
    containment::{Observation, ReportSignal, Signal},
    context::Place,
    dlp::DlpStage,
    groups::{GetGroup, GroupKind},
    people::Clearance,
    perimeter::MODEL_LEAVE,
    permissions::{Offer, Verdict},
    policy::Setting,
    receipts::{Decision, RecordDecision},
    tools::{Preview, PreviewCall},
};
use serde_json::Value;
pub(crate) use views::View;

use crate::{
    approvals,
    authority::Authority,
    policy::{Assessment, Facts, Policy, Rulebook, Rules, Ruling, Weighed, judge},
    store::{Content, Standing, Store},
};

const VIEW_LIFETIME: Duration = Duration::from_secs(1);
/// Covers the restart of another service. Past it, `session` asks again.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// How often one request decides a call anew because the policy has just changed.
const MAX_EPOCHS: usize = 5;

pub(crate) struct Gate {
    pub(crate) bus: Bus,
    database: Database,
    pub(crate) outbox: Outbox,
    pub(crate) rules: Arc<Rules>,
    /// Their names in the configuration.
    pub(crate) models: Arc<[String]>,
    pub(crate) bots: Vec<ChatGateway>,
    authority: Option<Authority>,
    rulebooks: Rulebooks,
    approval_lifetime: Duration,
    /// No one is watching a schedule's run.
    unattended_lifetime: Duration,
    views: Cache<Place, View>,
    clearances: Clearances,
    restores: Vec<Restore>,
}

impl Gate {
    pub(crate) async fn new(bus: Bus, database: Database, config: &Config) -> anyhow::Result<Self> {
        let unnamed = (!config.models.contains_key("default")).then(|| "default".to_owned());
        Ok(Self {
            rules: Arc::new(Rules::new(&config.rules)?),
            models: config.models.keys().cloned().chain(unnamed).collect(),
            bots: config.gateways.clone(),
            authority: Authority::of(config)?,
            rulebooks: Rulebooks::default(),
            approval_lifetime: Duration::from_secs(config.approvals.expire_seconds.get()),
            unattended_lifetime: Duration::from_secs(
                config.scheduler.approval_seconds.max(config.approvals.expire_seconds).get(),
            ),
            views: Cache::new(VIEW_LIFETIME),
            clearances: Clearances::new(bus.clone()),
            restores: Restore::all(&database).await?,
            outbox: Outbox::start(database.clone(), bus.clone()),
            bus,
            database,
        })
    }

    pub(crate) fn store<'a>(&'a self, context: &'a Context) -> Store<'a> {
        Store::new(&self.database, &context.org).seen_by(context)
    }

    pub(crate) async fn offer(&self, context: &Context, granted: Option<&[String]>) -> Result<Offer, Problem> {
        let clearance = self.clearances.of(context).await?;
        Ok(self.view(context, PATIENCE).await?.policy.offer(&clearance, granted))
    }

    pub(crate) async fn decide(&self, context: &Context, call: &ToolCall) -> Result<Verdict, Problem> {
        let setting = Setting::of_call(context, call);
        for _ in 0..MAX_EPOCHS {
            let book = self.rulebook(context, VIEW_LIFETIME).await?;
            let verdict = match self.decide_by(&book, context, call, &setting).await {
                Err(problem) if problem.code == Code::Outdated => {
                    self.catch_up(context, book.epoch()).await?;
                    continue;
                }
                verdict => verdict?,
            };
            let guard = book.guard();
            if matches!(verdict, Verdict::Deny { .. })
                && guard.watches(&setting, Signal::Denials)
                && guard.halt(&setting, Subject::Tool(&call.tool)).is_none()
            {
                self.observe(context, &ReportSignal::of_call(call, &setting, "denial", Observation::Denial)).await?;
            }
            return Ok(verdict);
        }
        Err(Problem::unavailable("the policy keeps changing"))
    }

    async fn decide_by(
        &self,
        book: &Rulebook,
        context: &Context,
        call: &ToolCall,
        setting: &Setting,
    ) -> Result<Verdict, Problem> {
        let (view, clearance) =
            (self.view_with(context, &call.tool).await?, self.clearance(context, book.reads_groups()).await?);
        let (assessment, ever_revoked) = self.assess(context, &view.policy, &call.tool, &call.arguments).await?;
        let no_access = Access::default();
        let facts = Facts {
            tool: &call.tool,
            arguments: &call.arguments,
            requester: &context.actor,
            access: clearance.as_ref().map_or(&no_access, |clearance| &clearance.access),
            setting,
            exposure: &call.exposure,
        };
        let Weighed { assessment, hits: Hits(hits), .. } = book.weigh(&view.policy, facts, assessment);
        if !hits.is_empty() {
            let found = Observation::Dlp { stage: DlpStage::Arguments, hits };
            self.observe(context, &ReportSignal::of_call(call, setting, "arguments", found)).await?;
        }
        let mut assessment = assessment.within_mandate(call).within_rights(&call.tool, clearance.as_deref());
        if let Some(authority) = self.authority.as_ref().filter(|_| assessment.ruling.decision != Decision::Deny) {
            let ruling = authority.consult(context, call, &assessment).await;
            assessment = assessment.narrowed(ruling);
        }
        if context.is_rehearsal() {
            assessment = view.policy.rehearse(context, &call.tool, assessment);
        }
        // Whatever can change its mind may have put this call to a person, whose answer then stands.
        let can_change = ever_revoked || book.epoch() > 0 || self.authority.is_some();
        let may_have_request = can_change || call.id.before_edit().is_some() || view.held_by_another.contains(&call.id);
        // If an earlier denial stands, it may be that of an edit, which the session must hear of.
        if assessment.ruling.decision == Decision::Allow
            && !may_have_request
            && self.record(context, call, &assessment, &assessment.ruling).await? == Decision::Allow
        {
            return Ok(Verdict::Allow);
        }

        let (store, now) = (self.store(context), Timestamp::now());
        if let Some(mut case) = approvals::revisit(&store, &call.id, now).await? {
            self.rebind(&mut case, context, &view.policy, call, &assessment);
            return self.follow(context, call, &assessment, case, now).await;
        }
        let grants = store.grants_for(context, &call.tool, &call.session_id, &assessment.fingerprint, now).await?;
        let mut ruling = judge(call, &assessment, None, &grants, now);
        if ruling.decision == Decision::Ask {
            let preview = PreviewCall { tool: call.tool.clone(), arguments: call.arguments.clone() };
            let plan = match call.tool.strip_prefix(MODEL_LEAVE) {
                Some(model) => {
                    Preview::Valid { summary: format!("Send this conversation to the model {model}"), diff: None }
                }
                None => self.bus.call(context, &preview, PATIENCE).await?,
            };
            match plan {
                Preview::Valid { summary, diff } => {
                    let content = Content { arguments: preview.arguments, summary, diff };
                    let routing = holding::route(&assessment, &*clearance?);
                    return self.hold(context, call, &view.policy, &assessment, routing, content).await;
                }
                Preview::Invalid { reason } => ruling = Ruling::new(Decision::Deny, "invalid", reason),
            }
        }
        final_verdict(self.record(context, call, &assessment, &ruling).await?, ruling)
    }

    /// Revocations are read for each call that a rule would allow, so that one holds on every replica at once.
    /// Also says whether there has ever been one, since a rule that is back in force may have held the call meanwhile.
    async fn assess(
        &self,
        context: &Context,
        policy: &Policy,
        tool: &str,
        arguments: &Value,
    ) -> Result<(Assessment, bool), Problem> {
        let assessment = policy.assess_without(&[], tool, arguments);
        let standings = if assessment.is_allowed_by_rule() { self.store(context).standings().await? } else { vec![] };
        if standings.is_empty() {
            return Ok((assessment, false));
        }
        Ok((policy.assess_without(&Standing::revoked_rules(standings), tool, arguments), true))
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
            epoch: assessment.epoch,
            label: assessment.label.clone(),
        };
        fail_point("permissions.before_receipt");
        let standing = self.bus.call(context, &request, PATIENCE).await?;
        fail_point("permissions.after_receipt");
        metrics::count(DECISIONS, [&standing.to_string(), &assessment.tier.to_string()]);
        Ok(standing)
    }

    /// The inner error says why the person may do nothing there.
    pub(crate) async fn clearance(
        &self,
        context: &Context,
        with_groups: bool,
    ) -> Result<Result<Arc<Clearance>, Problem>, Problem> {
        match if with_groups { self.clearances.with_groups(context).await } else { self.clearances.of(context).await } {
            Err(fault) if fault.status >= 500 => Err(fault),
            answer => Ok(answer),
        }
    }

    /// So that a misspelt id is not taken for a scope, or given a root.
    pub(crate) async fn require_workspace(&self, context: &Context, id: Option<&GroupId>) -> Result<(), Problem> {
        let Some(id) = id.cloned() else { return Ok(()) };
        self.bus.call(context, &GetGroup { kind: GroupKind::Workspace, id }, PATIENCE).await.map(drop)
    }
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
