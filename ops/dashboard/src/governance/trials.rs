//! Explaining a call, suggesting rules, and the DLP simulator.

use askama::Template;
use axum::{response::Response, routing::get};
use gateway::Pages;
use schemas::{
    CallId, Page, Problem,
    dlp::{DlpAction, DlpStage, DlpTrial, SimulateDlp},
    policy::{ExplainCall, Explanation, PolicyDraft, SuggestRules, Suggestion},
};
use serde::Deserialize;

use super::{answer, tab, tone};
use crate::{
    input::{Form, Query, unless_blank},
    show,
    visitor::Visitor,
};

pub(super) fn routes() -> Pages {
    Pages::new().route("/policy-explainer", get(explain)).route("/policy-suggestions", get(suggest)).route(
        "/dlp",
        get(async |visitor| scan(visitor, None).await)
            .post(async |visitor, Form(sample)| scan(visitor, Some(sample)).await),
    )
}

fn filled(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Described {
    #[serde(deserialize_with = "unless_blank")]
    call_id: Option<CallId>,
    tool: String,
    arguments: String,
    agent: String,
    workspace: String,
    person: String,
    label: String,
    untrusted: bool,
}

impl Described {
    fn request(&self) -> Result<ExplainCall, Problem> {
        let not_json = |error| Problem::invalid(format!("the arguments are not JSON: {error}"));
        Ok(ExplainCall {
            call_id: self.call_id.clone(),
            tool: filled(&self.tool).map(Into::into),
            arguments: filled(&self.arguments).map(serde_json::from_str).transpose().map_err(not_json)?,
            agent: filled(&self.agent).map(Into::into),
            workspace: filled(&self.workspace).map(str::parse).transpose()?,
            person: filled(&self.person).map(str::parse).transpose()?,
            labels: filled(&self.label).map(Into::into).into_iter().collect(),
            untrusted: self.untrusted,
        })
    }
}

#[derive(Template)]
#[template(path = "governance/explainer.html")]
struct Explainer {
    call: Described,
    outcome: Option<Result<Explanation, Problem>>,
}

async fn explain(visitor: Visitor, Query(call): Query<Described>) -> Response {
    let is_asked = call.call_id.is_some() || filled(&call.tool).is_some();
    let outcome = if is_asked { Some(async { visitor.read(&call.request()?).await }.await) } else { None };
    answer(&visitor, "Explain", outcome, |outcome| Explainer { call, outcome }).await
}

#[derive(Template)]
#[template(path = "governance/suggestions.html")]
struct Suggestions {
    page: Page<Suggestion>,
}

fn source(suggestion: &Suggestion) -> String {
    PolicyDraft::of_rules(suggestion.scope.clone(), vec![suggestion.rule.clone()]).to_toml()
}

async fn suggest(visitor: Visitor) -> Response {
    tab(&visitor, "Suggestions", async { Ok(Suggestions { page: visitor.read(&SuggestRules {}).await? }) }).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sample {
    text: String,
    stage: Option<DlpStage>,
    agent: String,
    workspace: String,
    draft: String,
}

impl Sample {
    fn request(&self) -> Result<SimulateDlp, Problem> {
        Ok(SimulateDlp {
            text: self.text.replace("\r\n", "\n"),
            stage: self.stage.unwrap_or(DlpStage::Prompt),
            agent: filled(&self.agent).map(Into::into),
            workspace: filled(&self.workspace).map(str::parse).transpose()?,
            draft: filled(&self.draft).map(PolicyDraft::from_toml).transpose()?,
        })
    }
}

#[derive(Template)]
#[template(path = "governance/dlp.html")]
struct Simulator {
    sample: Sample,
    outcome: Option<Result<DlpTrial, Problem>>,
}

fn action_tone(action: impl std::borrow::Borrow<DlpAction>) -> &'static str {
    match action.borrow() {
        DlpAction::Flag => "busy",
        DlpAction::Redact => "warn",
        DlpAction::Block => "bad",
    }
}

async fn scan(visitor: Visitor, sample: Option<Sample>) -> Response {
    let outcome = match &sample {
        Some(sample) => Some(async { visitor.read(&sample.request()?).await }.await),
        None => None,
    };
    answer(&visitor, "DLP simulator", outcome, |outcome| Simulator { sample: sample.unwrap_or_default(), outcome })
        .await
}
