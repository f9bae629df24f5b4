//! The policies in force, their versions, and an editor that can replay past calls under a draft.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{OrgId, Page, PageRequest, PolicyName, Problem, access::Right, policy::*};
use serde::Deserialize;

use super::{answer, tab, tone};
use crate::{
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

const TAB: &str = "Policies";

macro_rules! starters {
    ($($kind:literal),+) => { &[$(($kind, include_str!(concat!("../../templates/governance/starters/", $kind, ".toml")))),+] };
}

/// A first draft of each kind.
const STARTERS: &[(&str, &str)] = starters!(
    "rules",
    "cedar",
    "models",
    "hosts",
    "labels",
    "perimeter",
    "dlp",
    "breaker",
    "retention",
    "legal_hold",
    "promotion"
);

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/policies", get(list))
        .route("/policies/{name}", get(versions))
        .route("/policies/{name}/remove", post(remove))
        .route("/policy-editor", get(edit).post(submit))
}

#[derive(Template)]
#[template(path = "governance/policies.html")]
struct Policies {
    page: Page<PolicyRow>,
    is_host: bool,
    is_admin: bool,
}

async fn list(visitor: Visitor) -> Response {
    if !visitor.may(Right::Audit) {
        return visitor.redirect("kill-switches");
    }
    let (is_host, is_admin) = (visitor.caller.context.org == OrgId::default(), visitor.may(Right::Admin));
    tab(&visitor, TAB, async { Ok(Policies { page: visitor.read(&ListPolicies {}).await?, is_host, is_admin }) }).await
}

#[derive(Deserialize)]
struct View {
    cursor: Option<String>,
    name: Option<PolicyName>,
    kind: Option<String>,
}

#[derive(Template)]
#[template(path = "governance/versions.html")]
struct Versions {
    name: PolicyName,
    page: Page<PolicyRow>,
    is_admin: bool,
}

async fn versions(visitor: Visitor, Path(name): Path<PolicyName>, Query(View { cursor, .. }): Query<View>) -> Response {
    let (request, is_admin) =
        (ListPolicyVersions { name: name.clone(), page: PageRequest { cursor } }, visitor.may(Right::Admin));
    tab(&visitor, TAB, async { Ok(Versions { page: visitor.read(&request).await?, name, is_admin }) }).await
}

async fn remove(visitor: Visitor, Path(name): Path<PolicyName>) -> Response {
    visitor
        .conclude(Section::GOVERNANCE, visitor.caller.ask(&RemovePolicy { name }).await.map(|_| "policies".into()))
        .await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Draft {
    name: String,
    source: String,
    /// The name and the version that the editor was opened on.
    opened: String,
    #[serde(deserialize_with = "unless_blank")]
    version: Option<u32>,
    /// `save`, `simulate`, or neither to only open the draft.
    intent: String,
}

enum Report {
    Saved(Box<SavedPolicy>),
    Simulated(Simulation),
}

impl Report {
    fn warnings(&self) -> &[PolicyWarning] {
        match self {
            Self::Saved(saved) => &saved.warnings,
            Self::Simulated(simulation) => &simulation.warnings,
        }
    }
}

#[derive(Template)]
#[template(path = "governance/editor.html")]
struct Editor {
    draft: Draft,
    outcome: Option<Result<Report, Problem>>,
    is_admin: bool,
}

async fn edit(visitor: Visitor, Query(View { name, kind, .. }): Query<View>) -> Response {
    let body = async {
        visitor.caller.context.require(Right::Audit)?;
        let draft = match name {
            Some(name) => {
                let PolicyRow { name, version, draft, .. } = visitor.read(&GetPolicy { name }).await?;
                let (name, version) = (name.to_string(), Some(version));
                Draft { opened: name.clone(), name, version, source: draft.to_toml(), ..Draft::default() }
            }
            None => {
                let (_, starter) =
                    STARTERS.iter().find(|(own, _)| Some(*own) == kind.as_deref()).unwrap_or(&STARTERS[0]);
                Draft { source: (*starter).into(), ..Draft::default() }
            }
        };
        Ok(Editor { draft, outcome: None, is_admin: visitor.may(Right::Admin) })
    };
    tab(&visitor, TAB, body).await
}

async fn submit(visitor: Visitor, Form(mut draft): Form<Draft>) -> Response {
    let outcome = if draft.intent.is_empty() { None } else { Some(carry_out(&visitor, &draft).await) };
    if let Some(Ok(Report::Saved(saved))) = &outcome {
        if saved.warnings.is_empty() {
            return visitor.redirect(&format!("policies/{}", saved.policy.name));
        }
        (draft.opened, draft.version) = (saved.policy.name.to_string(), Some(saved.policy.version));
    }
    answer(&visitor, TAB, outcome, |outcome| Editor { draft, outcome, is_admin: visitor.may(Right::Admin) }).await
}

async fn carry_out(visitor: &Visitor, form: &Draft) -> Result<Report, Problem> {
    let (draft, name) = (PolicyDraft::from_toml(&form.source.replace("\r\n", "\n"))?, form.name.trim());
    if form.intent == "save" {
        let replaces = Some(form.version.filter(|_| form.opened == name).unwrap_or(0));
        return visitor
            .caller
            .ask(&SavePolicy { name: name.parse()?, draft, replaces })
            .await
            .map(Box::new)
            .map(Report::Saved);
    }
    let name = if name.is_empty() { "draft" } else { name }.parse()?;
    visitor.caller.ask(&SimulatePolicy { name, draft: Some(draft), calls: None }).await.map(Report::Simulated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_has_a_starter_that_reads_as_that_kind() {
        let kinds = STARTERS.iter().map(|(_, starter)| PolicyDraft::from_toml(starter).unwrap().terms.kind());
        assert_eq!(Vec::from_iter(kinds), PolicyTerms::KINDS);
    }
}
