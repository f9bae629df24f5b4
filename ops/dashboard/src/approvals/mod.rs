//! What waits for a person, the leave that stands, and what has been decided.

mod back;
pub(crate) mod cards;
mod decisions;
mod editor;
mod fields;
mod lists;

use axum::{
    extract::DefaultBodyLimit,
    routing::{get, post},
};
pub(crate) use cards::{approval_card, effect_card, question_card};
use gateway::Pages;

/// A file of a few megabytes, which a form's encoding can triple.
const MAX_EDIT_BYTES: usize = 24 << 20;

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/approvals", get(lists::waiting))
        .route("/approvals/leave", get(lists::leave))
        .route("/approvals/history", get(lists::history))
        .route("/approvals/{id}", get(decisions::show).post(decisions::decide))
        .route(
            "/approvals/{id}/edit",
            get(editor::open).post(editor::submit).layer(DefaultBodyLimit::max(MAX_EDIT_BYTES)),
        )
        .route("/approvals/questions/{id}", post(decisions::answer))
        .route("/approvals/effects/{id}", post(decisions::resolve))
        .route("/approvals/grants/{id}/revoke", post(decisions::revoke_grant))
        .route("/approvals/rules/{id}/revoke", post(decisions::revoke_rule))
        .route("/approvals/rules/{id}/restore", post(decisions::restore_rule))
}
