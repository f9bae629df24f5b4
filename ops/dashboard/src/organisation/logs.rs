//! The audit log and the sign-in log.

use askama::Template;
use axum::{response::Response, routing::get};
use gateway::Pages;
use schemas::{
    Page, PageRequest,
    audit::{AuditEntry, ListSignIns, SearchAudit, SignInRecord},
};
use serde::Deserialize;

use crate::{input::Query, show, visitor::Visitor};

pub(super) fn routes() -> Pages {
    Pages::new().route("/audit", get(audit)).route("/sign-ins", get(sign_ins))
}

#[derive(Deserialize)]
struct Filter {
    #[serde(default)]
    search: String,
    cursor: Option<String>,
}

#[derive(Template)]
#[template(path = "organisation/audit.html")]
struct Audit {
    search: String,
    page: Page<AuditEntry>,
}

async fn audit(visitor: Visitor, Query(Filter { search, cursor }): Query<Filter>) -> Response {
    let request = SearchAudit { search: Some(search.clone()), page: PageRequest { cursor }, ..SearchAudit::default() };
    visitor.tab("Audit log", async { Ok(Audit { search, page: visitor.read(&request).await? }) }).await
}

#[derive(Template)]
#[template(path = "organisation/sign_ins.html")]
struct SignIns {
    page: Page<SignInRecord>,
}

async fn sign_ins(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    visitor.tab("Sign-ins", async { Ok(SignIns { page: visitor.read(&ListSignIns { page }).await? }) }).await
}
