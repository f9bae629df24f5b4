//! What model calls used and cost, and the budgets that limit them.

pub(crate) mod budgets;
mod report;

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    Page, Problem, Timestamp,
    budgets::{Budget, ListBudgets, Source},
    usage::{GetUsage, Grouping},
};

use self::{
    budgets::{Draft, Meter},
    report::{Filter, PRESETS, Report},
};
use crate::{frame::Section, input::Query, overview::panels, show, visitor::Visitor};

const BREAKDOWNS: [Grouping; 3] = [Grouping::Model, Grouping::Agent, Grouping::Person];

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/usage", get(page))
        .route("/usage/budgets", post(budgets::set))
        .route("/usage/budgets/{id}", get(budgets::edit))
        .route("/usage/budgets/{id}/remove", post(budgets::remove))
}

#[derive(Template)]
#[template(path = "usage/page.html")]
struct Usage {
    report: Report,
    budgets: Result<Page<Budget>, Problem>,
    draft: Draft,
}

async fn page(visitor: Visitor, Query(filter): Query<Filter>) -> Response {
    let body = async {
        let now = Timestamp::now();
        let request = GetUsage { selection: filter.selection(now)? };
        let (sums, budgets) = tokio::join!(visitor.read(&request), visitor.read(&ListBudgets {}));
        Ok(Usage { report: Report { filter, sums: sums?, now }, budgets, draft: Draft::fresh() })
    };
    visitor.show(Section::USAGE, "Usage", body).await
}
