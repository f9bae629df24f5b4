//! Trying policy out, with nothing run or recorded: explanations, simulations and suggestions.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use bus::Request;
use schemas::{
    ActorId, CallId, Code, Context, GroupId, Page, PageRequest, PolicyName, Problem, RuleId, TaskId, Timestamp, agents,
    containment::Safeguards,
    dlp::{DlpTrial, MAX_TRIAL_BYTES, SimulateDlp},
    page::PAGE_SIZE,
    people::Clearance,
    perimeter::Exposure,
    policy::*,
    receipts::Decision,
    task::DEFAULT_AGENT,
    text,
};

use crate::{
    gate::{Gate, PATIENCE, View, compile},
    policy::{Facts, Rulebook, Ruling, Weighed, suggestions, suggestions::Precedent},
    store::Standing,
};

const MAX_CHANGES: usize = 500;
const MAX_ARGUMENT_BYTES: usize = 300;
/// Suggestions hold all their history at once.
const MAX_HISTORY_BYTES: usize = 64 << 20;

/// What it takes to decide past calls again, asked for once.
struct Replay<'a> {
    gate: &'a Gate,
    context: &'a Context,
    revoked: Vec<RuleId>,
    views: HashMap<Option<GroupId>, Arc<View>>,
    /// Nothing for someone who has left.
    people: HashMap<ActorId, Option<Arc<Clearance>>>,
    next: Option<PageRequest>,
    left: usize,
}

impl<'a> Replay<'a> {
    async fn new(gate: &'a Gate, context: &'a Context, calls: u32) -> Result<Self, Problem> {
        let revoked = Standing::revoked_rules(gate.store(context).standings().await?);
        let (views, people) = Default::default();
        Ok(Self { gate, context, revoked, views, people, next: Some(PageRequest::default()), left: calls as usize })
    }

    /// The next of the latest calls, or of the one with this id.
    async fn read(&mut self, call_id: Option<CallId>) -> Result<Option<Vec<PastCall>>, Problem> {
        let Some(page) = self.next.take().filter(|_| self.left > 0) else { return Ok(None) };
        let Page { mut items, next } =
            self.gate.bus.call(&self.context.without_access(), &ListPastCalls { call_id, page }, PATIENCE).await?;
        items.truncate(self.left);
        (self.left, self.next) = (self.left - items.len(), next.map(|cursor| PageRequest { cursor: Some(cursor) }));
        for past in &items {
            self.prepare(past).await?;
        }
        Ok(Some(items))
    }

    async fn prepare(&mut self, past: &PastCall) -> Result<(), Problem> {
        let theirs = Context::new(self.context.org.clone(), past.requester.clone());
        if let Entry::Vacant(vacant) = self.people.entry(past.requester.clone()) {
            vacant.insert(self.gate.clearance(&theirs, true).await?.ok());
        }
        if let Entry::Vacant(vacant) = self.views.entry(past.setting.workspace.clone()) {
            vacant.insert(
                self.gate.patient_view(&Context { workspace: past.setting.workspace.clone(), ..theirs }).await?,
            );
        }
        Ok(())
    }

    fn weigh(&self, book: &Rulebook, past: &PastCall) -> Weighed {
        let policy = &self.views[&past.setting.workspace].policy;
        let access = self.people[&past.requester].as_ref().map(|it| it.access.clone()).unwrap_or_default();
        book.weigh(
            policy,
            Facts::of_past(past, &access),
            policy.assess_without(&self.revoked, &past.tool, &past.arguments),
        )
    }
}

fn outcome(ruling: Ruling) -> Outcome {
    Outcome { decision: ruling.decision, basis: ruling.basis }
}

fn setting(agent: Option<&str>, workspace: Option<GroupId>) -> Setting {
    Setting { workspace, agents: vec![agent.map_or_else(|| DEFAULT_AGENT.into(), agents::handle)] }
}

/// Without kill switches and incidents, which would hide what policies say.
async fn calm(policies: Vec<PolicyRow>) -> Result<Rulebook, Problem> {
    compile(|| Rulebook::new(Safeguards { policies, ..Safeguards::default() })).await
}

pub(crate) async fn explain(gate: Arc<Gate>, request: Request<ExplainCall>) -> Result<Explanation, Problem> {
    let (context, asked) = (&request.context, request.body);
    let (book, mut replay) = (gate.rulebook(context, Duration::ZERO).await?, Replay::new(&gate, context, 1).await?);
    let is_past = asked.call_id.is_some();
    let past = match (asked.call_id.clone(), asked.tool.clone()) {
        (Some(id), None) if asked == ExplainCall { call_id: Some(id.clone()), ..ExplainCall::default() } => {
            let found = replay.read(Some(id.clone())).await?.and_then(|mut calls| calls.pop());
            found.ok_or_else(|| Problem::not_found("call", format_args!("{id} whose arguments are kept")))?
        }
        (None, Some(tool)) => {
            let labels = asked.labels.iter().map(|label| book.guard().label(label)).collect::<Result<_, _>>()?;
            let described = PastCall {
                id: CallId::generate(),
                task_id: TaskId::generate(),
                at: Timestamp::now(),
                requester: asked.person.unwrap_or_else(|| context.actor.clone()),
                tool,
                arguments: asked.arguments.unwrap_or_else(|| serde_json::json!({})),
                setting: setting(asked.agent.as_deref(), asked.workspace),
                exposure: Exposure { labels, untrusted: asked.untrusted, suspicions: Vec::new() },
                outcome: Outcome { decision: Decision::Ask, basis: String::new() },
            };
            if !described.arguments.is_object() {
                return Err(Problem::invalid("`arguments` must be an object"));
            }
            gate.require_workspace(context, described.setting.workspace.as_ref()).await?;
            replay.prepare(&described).await?;
            described
        }
        _ => return Err(Problem::invalid("give a `call_id` alone, or a `tool` with what else describes the call")),
    };
    let Weighed { assessment, mut findings, .. } = replay.weigh(&book, &past);
    let theirs =
        Context { workspace: past.setting.workspace.clone(), ..Context::new(context.org.clone(), past.requester) };
    let assessment = assessment.within_rights(&past.tool, gate.clearance(&theirs, true).await?.as_deref());
    if findings.first() != Some(&assessment.ruling) {
        findings.insert(0, assessment.ruling.clone());
    }
    let finding = |Ruling { decision, basis, reason, .. }| PolicyFinding { decision, basis, reason };
    Ok(Explanation {
        tool: past.tool,
        tier: assessment.tier,
        label: assessment.label.unwrap_or_else(|| book.guard().ladder().default.clone()),
        finding: finding(assessment.ruling),
        findings: findings.into_iter().take(PAGE_SIZE).map(finding).collect(),
        recorded: is_past.then_some(past.outcome),
    })
}

pub(crate) async fn simulate(gate: Arc<Gate>, request: Request<SimulatePolicy>) -> Result<Simulation, Problem> {
    let (context, SimulatePolicy { name, draft, calls }) = (&request.context, request.body);
    let calls = calls.unwrap_or(USUAL_HISTORY);
    if calls > MAX_HISTORY {
        return Err(Problem::new(Code::TooLarge, format!("`calls` is at most {MAX_HISTORY}")));
    }
    let current = calm(gate.store(context).policies().await?).await?;
    let (drafted, warnings) = match draft {
        Some(draft) => gate.draft(context, &name, draft).await.map(|drafted| (drafted.book, drafted.warnings))?,
        None if current.policies().all(|row| row.name != name) => return Err(Problem::not_found("policy", name)),
        None => (calm(gate.policies_but(context, &name).await?).await?, Vec::new()),
    };
    let mut simulation = Simulation { replayed: 0, since: None, changed: 0, changes: Vec::new(), warnings };
    let mut replay = Replay::new(&gate, context, calls).await?;
    while let Some(history) = replay.read(None).await? {
        for past in history {
            (simulation.replayed, simulation.since) = (simulation.replayed + 1, Some(past.at));
            let [before, after] = [&current, &drafted].map(|book| outcome(replay.weigh(book, &past).assessment.ruling));
            simulation.changed += u32::from(before.decision != after.decision);
            if before.decision != after.decision && simulation.changes.len() < MAX_CHANGES {
                let (agent, arguments) =
                    (past.setting.agent().into(), text::preview(&past.arguments.to_string(), MAX_ARGUMENT_BYTES));
                let PastCall { id: call_id, task_id, at, requester, tool, .. } = past;
                simulation.changes.push(ChangedCall {
                    call_id,
                    task_id,
                    at,
                    requester,
                    agent,
                    tool,
                    arguments,
                    before,
                    after,
                });
            }
            tokio::task::yield_now().await;
        }
    }
    Ok(simulation)
}

pub(crate) async fn suggest(gate: Arc<Gate>, request: Request<SuggestRules>) -> Result<Page<Suggestion>, Problem> {
    let context = &request.context;
    let book = calm(gate.store(context).policies().await?).await?;
    let (mut replay, mut history, mut bytes) = (Replay::new(&gate, context, USUAL_HISTORY).await?, Vec::new(), 0);
    while bytes < MAX_HISTORY_BYTES
        && let Some(mut calls) = replay.read(None).await?
    {
        calls.retain(suggestions::was_put_to_someone);
        bytes += calls.iter().map(|past| past.arguments.to_string().len()).sum::<usize>();
        history.extend(calls);
    }
    let precedents: Vec<_> = history
        .iter()
        .map(|past| Precedent {
            past,
            policy: &replay.views[&past.setting.workspace].policy,
            assessment: replay.weigh(&book, past).assessment,
        })
        .collect();
    Ok(Page::whole(suggestions::from(&book, &precedents)?.into_iter().take(PAGE_SIZE).collect()))
}

pub(crate) async fn simulate_dlp(gate: Arc<Gate>, request: Request<SimulateDlp>) -> Result<DlpTrial, Problem> {
    let (context, SimulateDlp { text, stage, agent, workspace, draft }) = (&request.context, request.body);
    if text.len() > MAX_TRIAL_BYTES {
        return Err(Problem::new(Code::TooLarge, "`text` is longer than 256 KiB"));
    }
    let book = match draft {
        None => gate.rulebook(context, Duration::ZERO).await?,
        Some(PolicyDraft { terms: terms @ PolicyTerms::Dlp(_), .. }) => {
            let (name, draft): (PolicyName, _) = ("draft".parse()?, PolicyDraft { scope: PolicyScope::Org, terms });
            Arc::new(calm(vec![gate.draft(context, &name, draft).await?.row]).await?)
        }
        Some(_) => return Err(Problem::invalid("the draft's kind must be `dlp`")),
    };
    compile(move || Ok(book.guard().scanner(&setting(agent.as_deref(), workspace), stage).trial(&text))).await
}
