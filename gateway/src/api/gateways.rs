//! Chat bots, the accounts that people link to them, and the platforms' webhooks.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{header, request::Parts},
};
use schemars::JsonSchema;
use schemas::{
    BotName, LinkId, Page,
    gateways::{
        Bot, ChatHookReply, ChatLink, ForwardInbox, IssuePairingCode, ListBots, ListChatLinks, PairingCode,
        ReceiveChatHook, RemoveChatLink, SetBotPaused,
    },
    schedules::MAX_HOOK_BYTES,
};
use serde::Deserialize;

use crate::{
    Gateway,
    body::{FileBody, JsonBody},
    caller::Caller,
    failure::Reply,
    openapi::{Describe, Operation},
    params::{Id, Paging, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BotQuery {
    /// Every organisation's, for those who oversee the installation.
    everywhere: Option<bool>,
}

pub(super) async fn list_gateways(caller: Caller, Params(query): Params<BotQuery>) -> Reply<Page<Bot>> {
    caller.relay(&ListBots { everywhere: query.everywhere.unwrap_or(false) }).await
}

pub(super) async fn pause_gateway(caller: Caller, Id(name): Id<BotName>) -> Reply<Bot> {
    caller.relay(&SetBotPaused { name, is_paused: true }).await
}

pub(super) async fn resume_gateway(caller: Caller, Id(name): Id<BotName>) -> Reply<Bot> {
    caller.relay(&SetBotPaused { name, is_paused: false }).await
}

pub(super) async fn issue_pairing_code(caller: Caller) -> Reply<PairingCode> {
    caller.relay(&IssuePairingCode {}).await
}

pub(super) async fn list_chat_links(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<ChatLink>> {
    caller.relay(&ListChatLinks { page: paging.into() }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ChatLinkFields {
    forwards_inbox: bool,
}

pub(super) async fn change_chat_link(
    caller: Caller,
    Id(id): Id<LinkId>,
    JsonBody(ChatLinkFields { forwards_inbox }): JsonBody<ChatLinkFields>,
) -> Reply<ChatLink> {
    caller.relay(&ForwardInbox { id, forwards_inbox }).await
}

pub(super) async fn remove_chat_link(caller: Caller, Id(id): Id<LinkId>) -> Reply<ChatLink> {
    caller.relay(&RemoveChatLink { id }).await
}

/// Each platform proves itself with headers of its own. A browser's cookie is none of them.
pub(super) struct PlatformHeaders(BTreeMap<String, String>);

impl<S: Sync> FromRequestParts<S> for PlatformHeaders {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let headers = parts.headers.iter().filter(|(name, _)| **name != header::COOKIE);
        Ok(Self(headers.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect()))
    }
}

impl Describe for PlatformHeaders {
    fn describe(_: &mut Operation<'_>) {}
}

pub(super) async fn receive_chat_hook(
    State(gateway): State<Arc<Gateway>>,
    Id(name): Id<BotName>,
    PlatformHeaders(headers): PlatformHeaders,
    FileBody(body): FileBody<MAX_HOOK_BYTES>,
) -> Reply<ChatHookReply> {
    let hook = ReceiveChatHook { name, headers, body };
    Ok(Json(gateway.ask_for_anyone(&hook).await?))
}
