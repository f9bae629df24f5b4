//! A person's inbox.

use askama::Template;
use axum::{response::Response, routing::get};
use gateway::Pages;
use schemas::{
    Page, PageRequest,
    inbox::{ListInbox, MarkRead, Notice, NoticeKind},
};

use crate::{
    frame::Section,
    input::{Form, Query},
    markdown, show,
    visitor::Visitor,
};

pub(crate) fn routes() -> Pages {
    Pages::new().route("/inbox", get(list).post(mark))
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    page: Page<Notice>,
}

async fn list(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let request = ListInbox { only_unread: false, page };
    visitor.show(Section::INBOX, "Inbox", async { Ok(Inbox { page: visitor.read(&request).await? }) }).await
}

async fn mark(visitor: Visitor, Form(notices): Form<MarkRead>) -> Response {
    visitor.conclude(Section::INBOX, visitor.caller.ask(&notices).await.map(|_| "inbox".into())).await
}
