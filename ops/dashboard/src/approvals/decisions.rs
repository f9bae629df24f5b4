//! One approval's page, and the forms that decide, answer, resolve and revoke.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use schemas::{
    ApprovalId, CallId, Code, Endpoint, GrantId, QuestionId, RuleId,
    permissions::{Approval, Choice, GetApproval, RestoreRule, RevokeGrant, RevokeRule},
    questions::AnswerQuestion,
    receipts::Resolution,
};
use serde::Deserialize;

use super::{approval_card, back::Back};
use crate::{
    frame::Section,
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

#[derive(Deserialize)]
pub(super) struct Origin {
    #[serde(default)]
    pub(super) back: Back,
}

#[derive(Template)]
#[template(path = "approvals/approval.html")]
struct ApprovalPage {
    approval: Approval,
    back: Back,
    /// The visitor's own decision came after another.
    is_too_late: bool,
}

pub(super) async fn show(visitor: Visitor, Path(id): Path<ApprovalId>, Query(origin): Query<Origin>) -> Response {
    page(&visitor, id, origin.back, false).await
}

async fn page(visitor: &Visitor, id: ApprovalId, back: Back, is_too_late: bool) -> Response {
    let page = async { Ok(ApprovalPage { approval: visitor.read(&GetApproval { id }).await?, back, is_too_late }) };
    visitor.show(Section::APPROVALS, "Approval", page).await
}

#[derive(Deserialize)]
pub(super) struct Decision {
    decision: Choice,
    #[serde(default)]
    back: Back,
}

pub(super) async fn decide(visitor: Visitor, Path(id): Path<ApprovalId>, Form(form): Form<Decision>) -> Response {
    match visitor.caller.decide(id.clone(), form.decision, None).await {
        Err(problem) if problem.code == Code::AlreadyDecided => {
            (StatusCode::CONFLICT, page(&visitor, id, form.back, true).await).into_response()
        }
        decided => visitor.conclude(Section::APPROVALS, decided.map(|_| form.back.to_string())).await,
    }
}

#[derive(Deserialize)]
pub(super) struct Answer {
    answer: String,
    #[serde(default)]
    back: Back,
}

pub(super) async fn answer(visitor: Visitor, Path(id): Path<QuestionId>, Form(form): Form<Answer>) -> Response {
    let caller = &visitor.caller;
    let request = AnswerQuestion { id, answer: form.answer.replace("\r\n", "\n"), ticket: caller.gateway.ticket() };
    let answered = caller.answer_question(&request).await;
    visitor.conclude(Section::APPROVALS, answered.map(|_| form.back.to_string())).await
}

#[derive(Deserialize)]
pub(super) struct Review {
    resolution: Resolution,
    #[serde(default)]
    back: Back,
}

pub(super) async fn resolve(visitor: Visitor, Path(id): Path<CallId>, Form(form): Form<Review>) -> Response {
    let resolved = visitor.caller.resolve_effect(id, form.resolution).await;
    visitor.conclude(Section::APPROVALS, resolved.map(|_| form.back.to_string())).await
}

pub(super) async fn revoke_grant(visitor: Visitor, Path(id): Path<GrantId>) -> Response {
    change_leave(&visitor, &RevokeGrant { id }).await
}

pub(super) async fn revoke_rule(visitor: Visitor, Path(id): Path<RuleId>) -> Response {
    change_leave(&visitor, &RevokeRule { id }).await
}

pub(super) async fn restore_rule(visitor: Visitor, Path(id): Path<RuleId>) -> Response {
    change_leave(&visitor, &RestoreRule { id }).await
}

async fn change_leave(visitor: &Visitor, request: &impl Endpoint) -> Response {
    let changed = visitor.caller.ask(request).await.map(|_| "approvals/leave".into());
    visitor.conclude(Section::APPROVALS, changed).await
}
