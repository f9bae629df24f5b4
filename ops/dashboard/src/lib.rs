//! The operator's pages, rendered on the server and served by the gateway. They know no store: each page asks the
//! services through a [`gateway::Caller`], as the API does.
//!
//! A page is a module with its `routes`, a template and a style sheet. Links are relative to the document's `<base>`.

mod agents;
mod approvals;
mod assets;
mod chat;
mod frame;
mod governance;
mod inbox;
mod input;
mod markdown;
mod memory;
mod organisation;
mod overview;
mod receipts;
mod schedules;
mod show;
mod sign_in;
mod skills;
mod system;
mod tabs;
mod tasks;
mod usage;
mod visitor;

use axum::{
    http::{HeaderValue, header},
    middleware::map_response,
    response::Response,
};
use gateway::Pages;

/// Nothing inline runs or styles, and nothing loads from elsewhere, so markup that slipped through would be inert.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

pub fn pages() -> Pages {
    Pages::new()
        .merge(assets::routes())
        .merge(frame::routes())
        .merge(sign_in::routes())
        .merge(overview::routes())
        .merge(chat::routes())
        .merge(approvals::routes())
        .merge(tasks::routes())
        .merge(usage::routes())
        .merge(receipts::routes())
        .merge(governance::routes())
        .merge(agents::routes())
        .merge(skills::routes())
        .merge(schedules::routes())
        .merge(inbox::routes())
        .merge(memory::routes())
        .merge(organisation::routes())
        .merge(system::routes())
        .layer(map_response(confine))
}

async fn confine(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    // `no-referrer` would blank the `Origin` of our own forms, by which the gateway knows them.
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
