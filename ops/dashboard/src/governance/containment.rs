//! Kill switches and incidents.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{IncidentId, Page, PageRequest, SwitchId, access::Right, containment::*};
use serde::Deserialize;

use super::tab;
use crate::{
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/kill-switches", get(switches).post(throw))
        .route("/kill-switches/{id}/lift", post(lift))
        .route("/incidents", get(incidents))
        .route("/incidents/{id}/close", post(close))
}

#[derive(Template)]
#[template(path = "governance/switches.html")]
struct Switches {
    page: Page<KillSwitch>,
    is_admin: bool,
    is_operator: bool,
}

async fn switches(visitor: Visitor) -> Response {
    let (is_admin, is_operator) = (visitor.may(Right::Admin), visitor.may(Right::Installation));
    tab(&visitor, "Kill switches", async {
        Ok(Switches { page: visitor.read(&ListSwitches {}).await?, is_admin, is_operator })
    })
    .await
}

async fn throw(visitor: Visitor, Form(switch): Form<ThrowSwitch>) -> Response {
    visitor.conclude(Section::GOVERNANCE, visitor.caller.ask(&switch).await.map(|_| "kill-switches".into())).await
}

async fn lift(visitor: Visitor, Path(id): Path<SwitchId>) -> Response {
    visitor
        .conclude(Section::GOVERNANCE, visitor.caller.ask(&LiftSwitch { id }).await.map(|_| "kill-switches".into()))
        .await
}

#[derive(Template)]
#[template(path = "governance/incidents.html")]
struct Incidents {
    page: Page<Incident>,
    is_admin: bool,
}

async fn incidents(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let (request, is_admin) = (ListIncidents { status: None, page }, visitor.may(Right::Admin));
    tab(&visitor, "Incidents", async { Ok(Incidents { page: visitor.read(&request).await?, is_admin }) }).await
}

#[derive(Deserialize)]
struct Closure {
    #[serde(default, deserialize_with = "unless_blank")]
    note: Option<String>,
}

async fn close(visitor: Visitor, Path(id): Path<IncidentId>, Form(Closure { note }): Form<Closure>) -> Response {
    visitor
        .conclude(
            Section::GOVERNANCE,
            visitor.caller.ask(&CloseIncident { id, note }).await.map(|_| "incidents".into()),
        )
        .await
}
