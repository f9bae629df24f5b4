//! The overview: what waits for a person, how work and spend are going, and whether the installation is well.
//! Each part stands alone, so an outage blanks only what the absent service knows.

mod attention;
pub(crate) mod chart;
mod health;
pub(crate) mod panels;
pub(crate) mod scale;

use askama::Template;
use axum::{response::Response, routing::get};
use gateway::Pages;
use schemas::{
    Problem,
    access::Right,
    llm::GetSpend,
    session::{BrowseTasks, TaskRow},
    timeline::{GetActivity, Span},
};
use serde::Deserialize;

use self::{attention::Attention, health::Health, panels::Panel};
use crate::{frame::Section, input::Query, show, visitor::Visitor};

const LATEST_TASKS: usize = 8;

pub(crate) fn routes() -> Pages {
    Pages::new().route("/", get(page))
}

#[derive(Deserialize)]
struct Choice {
    #[serde(default)]
    span: Span,
}

#[derive(Template)]
#[template(path = "overview/page.html")]
struct Overview {
    span: Span,
    attention: Attention,
    panels: [Panel; 4],
    /// For those who may see the installation.
    health: Option<Health>,
    latest: Result<Vec<TaskRow>, Problem>,
}

impl Overview {
    async fn read(visitor: &Visitor, span: Span) -> Self {
        let (activity, spend, browse) = (GetActivity { span }, GetSpend { span }, BrowseTasks::default());
        let (attention, activity, spend, health, latest) = tokio::join!(
            Attention::read(visitor),
            visitor.read(&activity),
            visitor.read(&spend),
            Health::read(visitor),
            visitor.read(&browse),
        );
        let latest = latest.map(|page| page.items.into_iter().take(LATEST_TASKS).collect());
        Self {
            span,
            attention,
            panels: panels::all(&activity, &spend),
            health: visitor.may(Right::Observe).then_some(health),
            latest,
        }
    }

    fn is_fresh(&self) -> bool {
        self.latest.as_ref().is_ok_and(Vec::is_empty)
    }
}

fn span_name(span: &Span) -> &'static str {
    match span {
        Span::Hour => "Last hour",
        Span::Day => "24 hours",
        Span::Week => "7 days",
        Span::Month => "30 days",
    }
}

async fn page(visitor: Visitor, Query(Choice { span }): Query<Choice>) -> Response {
    visitor.show(Section::OVERVIEW, "Overview", async { Ok(Overview::read(&visitor, span).await) }).await
}
