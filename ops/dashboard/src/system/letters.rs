//! Dead letters, and a person's word on each.

use askama::Template;
use axum::response::Response;
use schemas::{
    Endpoint, LetterId, Page, PageRequest,
    letters::{DeadLetter, DiscardDeadLetter, GetDeadLetter, LetterStatus, ListDeadLetters, ReplayDeadLetter},
};
use serde::Deserialize;

use crate::{
    frame::Section,
    input::{Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

const STATUSES: [LetterStatus; 3] = [LetterStatus::Pending, LetterStatus::Replayed, LetterStatus::Discarded];

#[derive(Deserialize)]
pub(super) struct Filter {
    #[serde(default, deserialize_with = "unless_blank")]
    status: Option<LetterStatus>,
    #[serde(default, deserialize_with = "unless_blank")]
    cursor: Option<String>,
}

#[derive(Template)]
#[template(path = "system/letters.html")]
struct Letters {
    /// None on the page of one letter.
    status: Option<LetterStatus>,
    page: Page<DeadLetter>,
}

pub(super) async fn list(visitor: Visitor, Query(Filter { status, cursor }): Query<Filter>) -> Response {
    let status = status.or(Some(LetterStatus::Pending));
    let request = ListDeadLetters { status, page: PageRequest { cursor } };
    let body = async { Ok(Letters { status, page: visitor.read(&request).await? }) };
    visitor.show(Section::SYSTEM, "Dead letters", body).await
}

pub(super) async fn one(visitor: Visitor, Path(id): Path<LetterId>) -> Response {
    let body =
        async { Ok(Letters { status: None, page: Page::whole(vec![visitor.read(&GetDeadLetter { id }).await?]) }) };
    visitor.show(Section::SYSTEM, "Dead letter", body).await
}

pub(super) async fn replay(visitor: Visitor, Path(id): Path<LetterId>) -> Response {
    decide(&visitor, &ReplayDeadLetter { id }).await
}

pub(super) async fn discard(visitor: Visitor, Path(id): Path<LetterId>) -> Response {
    decide(&visitor, &DiscardDeadLetter { id }).await
}

async fn decide(visitor: &Visitor, request: &impl Endpoint<Reply = DeadLetter>) -> Response {
    let outcome = visitor.caller.ask(request).await.map(|letter| format!("system/dead-letters/{}", letter.id));
    visitor.conclude(Section::SYSTEM, outcome).await
}
