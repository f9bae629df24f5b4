//! What policy asks of a model call: which models it may go to, what its reply may hold, and what breakers count.

use guard::{Guard, Subject, dlp::Hits};
use schemas::{
    Code, Context, MessageId, Problem,
    containment::{Observation, ReportSignal, Signal},
    dlp::{DlpAction, DlpStage},
    llm::{Complete, Completion, Purpose},
    money::Money,
    perimeter::{Labels, MODEL_LEAVE},
    policy::{PolicyFinding, Setting},
    receipts::Decision,
    task::DEFAULT_AGENT,
};

use crate::{Llm, models::Model};

pub(crate) fn setting(context: &Context, request: &Complete) -> Setting {
    let agent = request.agent.clone().unwrap_or_else(|| DEFAULT_AGENT.into());
    Setting::new(context, request.delegators.iter().chain([&agent]))
}

pub(crate) fn halted(PolicyFinding { basis, reason, .. }: PolicyFinding) -> Problem {
    Problem::new(Code::Halted, format!("{reason} ({basis})"))
}

/// `leave` names the models that a person has allowed despite a ceiling.
pub(crate) fn check(
    guard: &Guard,
    setting: &Setting,
    model: &str,
    labels: &Labels,
    leave: &[String],
) -> Result<(), Problem> {
    guard.halt(setting, Subject::Model(model)).map(halted).map_or(Ok(()), Err)?;
    let Some(PolicyFinding { decision, basis, reason }) = guard.model(setting, model, labels) else { return Ok(()) };
    let (call, detail) = (format!("{MODEL_LEAVE}{model}"), format!("{reason} ({basis})"));
    match decision {
        Decision::Deny => Err(Problem::new(Code::ModelForbidden, detail)),
        _ if leave.contains(&call) => Ok(()),
        _ => Err(Problem { instance: Some(Box::new(call)), ..Problem::new(Code::NeedsLeave, detail) }),
    }
}

/// Those of a route that the request may go to. With none, a person is asked if that could open one.
pub(crate) fn permitted<'a>(
    guard: &Guard,
    setting: &Setting,
    request: &Complete,
    mut route: Vec<&'a Model>,
) -> Result<Vec<&'a Model>, Problem> {
    let mut refusals = Vec::new();
    route.retain(|model| {
        check(guard, setting, &model.settings.name, &request.labels, &request.leave)
            .map_err(|it| refusals.push(it))
            .is_ok()
    });
    match refusals.into_iter().min_by_key(|refusal| refusal.code != Code::NeedsLeave) {
        Some(refusal) if route.is_empty() => Err(refusal),
        _ => Ok(route),
    }
}

/// Texts to embed go to a provider as a prompt does, so they meet the same rules.
pub(crate) async fn clean_texts(llm: &Llm, context: &Context, texts: &mut [String]) -> Result<(), Problem> {
    let (guard, setting) = (llm.guards.of(&context.org).await?, Setting::new(context, []));
    let (scanner, mut hits) = (guard.scanner(&setting, DlpStage::Prompt), Hits::default());
    texts.iter_mut().for_each(|text| scanner.clean_into(text, &mut hits));
    let verdict = hits.require_passable("a text to embed");
    if !hits.is_empty() {
        let (key, observation) =
            (MessageId::generate().to_string(), Observation::Dlp { stage: DlpStage::Prompt, hits: hits.0 });
        llm.guards.mention(context, &ReportSignal { key, setting, session_id: None, task_id: None, observation }).await;
    }
    verdict
}

/// One attempt's reports.
pub(crate) struct Reporter<'a> {
    pub(crate) llm: &'a Llm,
    pub(crate) guard: &'a Guard,
    pub(crate) context: &'a Context,
    pub(crate) request: &'a Complete,
    pub(crate) setting: &'a Setting,
    pub(crate) attempt: &'a MessageId,
}

impl Reporter<'_> {
    /// Redacts a reply's text and its calls' arguments. What else is in those is for the gate to flag or to deny.
    pub(crate) async fn clean(&self, reply: &mut Completion) -> Result<(), Problem> {
        if self.request.purpose != Purpose::Turn {
            return Ok(());
        }
        let (redacting, mut hits) =
            (self.guard.scanner(self.setting, DlpStage::Arguments).only(&[DlpAction::Redact]), Hits::default());
        reply.calls.iter_mut().for_each(|call| redacting.clean_tree(&mut call.arguments, &mut hits));
        self.report_hits(DlpStage::Arguments, &hits).await;
        let scanner = self.guard.scanner(self.setting, DlpStage::Answer);
        reply.reasoning.iter_mut().for_each(|reasoning| drop(scanner.clean(&mut reasoning.text)));
        let hits = scanner.clean(&mut reply.text);
        self.report_hits(DlpStage::Answer, &hits).await;
        hits.require_passable("the answer")
    }

    pub(crate) async fn report_end(&self, is_error: bool, cost: Option<Money>) {
        if [Signal::ErrorRate, Signal::Spend].iter().any(|signal| self.guard.watches(self.setting, *signal)) {
            self.report("end", Observation::Call { is_error, cost }).await;
        }
    }

    async fn report_hits(&self, stage: DlpStage, hits: &Hits) {
        if !hits.is_empty() {
            self.report(&stage.to_string(), Observation::Dlp { stage, hits: hits.0.clone() }).await;
        }
    }

    async fn report(&self, about: &str, observation: Observation) {
        let (session_id, task_id) = (Some(self.request.session_id.clone()), Some(self.request.task_id.clone()));
        let report = ReportSignal {
            key: format!("{}:{about}", self.attempt),
            setting: self.setting.clone(),
            session_id,
            task_id,
            observation,
        };
        self.llm.guards.mention(self.context, &report).await;
    }
}
