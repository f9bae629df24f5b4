//! The caller's inbox.

use schemars::JsonSchema;
use schemas::{
    Page, PageRequest,
    inbox::{ListInbox, MarkRead, Marked, Notice},
};
use serde::Deserialize;

use crate::{body::JsonBody, caller::Caller, failure::Reply, params::Params};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct InboxQuery {
    /// Leaves out what has been read.
    unread: Option<bool>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_inbox(
    caller: Caller,
    Params(InboxQuery { unread, cursor }): Params<InboxQuery>,
) -> Reply<Page<Notice>> {
    caller.relay(&ListInbox { only_unread: unread.unwrap_or(false), page: PageRequest { cursor } }).await
}

pub(super) async fn mark_read(caller: Caller, JsonBody(notices): JsonBody<MarkRead>) -> Reply<Marked> {
    caller.relay(&notices).await
}
