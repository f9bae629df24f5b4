//! Policies, their trials, kill switches and incidents.

mod containment;
mod policies;
mod trials;

use askama::Template;
use axum::response::Response;
use gateway::Pages;
use schemas::{Problem, access::Right, receipts::Decision};

use crate::{frame::Section, tabs::Tabs, visitor::Visitor};

const TABS: Tabs = Tabs {
    section: Section::GOVERNANCE,
    pages: &[
        ("Policies", "policies", Right::Audit),
        ("Explain", "policy-explainer", Right::Audit),
        ("Suggestions", "policy-suggestions", Right::Audit),
        ("DLP simulator", "dlp", Right::Audit),
        ("Kill switches", "kill-switches", Right::Read),
        ("Incidents", "incidents", Right::Audit),
    ],
};

pub(crate) fn routes() -> Pages {
    policies::routes().merge(trials::routes()).merge(containment::routes())
}

#[derive(Template)]
#[template(ext = "html", source = "<h1>Policy</h1>")]
struct Heading;

async fn tab<T: Template>(visitor: &Visitor, tab: &str, body: impl Future<Output = Result<T, Problem>>) -> Response {
    TABS.show(visitor, Heading, tab, body).await
}

/// For a form that comes back with what was typed, whatever became of it.
async fn answer<T: Template, A>(
    visitor: &Visitor,
    name: &str,
    outcome: Option<Result<A, Problem>>,
    page: impl FnOnce(Option<Result<A, Problem>>) -> T,
) -> Response {
    let refusal = outcome.as_ref().and_then(|outcome| outcome.as_ref().err()).map(|problem| problem.status);
    let body = visitor.caller.context.require(Right::Audit).map(|()| page(outcome));
    Visitor::refused(tab(visitor, name, async { body }).await, refusal)
}

fn tone(decision: impl std::borrow::Borrow<Decision>) -> &'static str {
    match decision.borrow() {
        Decision::Allow => "good",
        Decision::Ask => "warn",
        Decision::Deny => "bad",
    }
}
