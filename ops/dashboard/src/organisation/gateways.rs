//! The organisation's chat bots, and the accounts that people have linked to them.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    ActorId, BotName, LinkId, Page, PageRequest,
    access::Right,
    gateways::{Bot, ChatLink, ForwardInbox, IssuePairingCode, ListBots, ListChatLinks, RemoveChatLink, SetBotPaused},
};
use serde::Deserialize;

use super::Issued;
use crate::{
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

const TAB: &str = "Chat bots";

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/gateways", get(list))
        .route("/gateways/{name}/pause", post(set_paused))
        .route("/pairing-codes", post(issue_code))
        .route("/chat-links/{id}/inbox", post(forward_inbox))
        .route("/chat-links/{id}/remove", post(unlink))
}

#[derive(Template)]
#[template(path = "organisation/gateways.html")]
struct Gateways {
    bots: Vec<Bot>,
    links: Page<ChatLink>,
    me: ActorId,
    is_admin: bool,
}

async fn list(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let body = async {
        let (all, linked) = (ListBots::default(), ListChatLinks { page });
        let (bots, links) = tokio::try_join!(visitor.read(&all), visitor.read(&linked))?;
        Ok(Gateways {
            bots: bots.items,
            links,
            me: visitor.caller.context.actor.clone(),
            is_admin: visitor.may(Right::Admin),
        })
    };
    visitor.tab(TAB, body).await
}

async fn issue_code(visitor: Visitor) -> Response {
    let body = async {
        Ok(Issued {
            heading: "Your pairing code".into(),
            secret: visitor.caller.ask(&IssuePairingCode {}).await?.code,
            advice: "Send it to a bot in a direct chat, within 10 minutes. Whoever sends it acts as you.".into(),
            back: "gateways".into(),
        })
    };
    visitor.tab(TAB, body).await
}

#[derive(Deserialize)]
struct Switch {
    on: bool,
}

async fn set_paused(visitor: Visitor, Path(name): Path<BotName>, Form(Switch { on }): Form<Switch>) -> Response {
    visitor.back_to("gateways".into(), visitor.caller.ask(&SetBotPaused { name, is_paused: on })).await
}

async fn forward_inbox(visitor: Visitor, Path(id): Path<LinkId>, Form(Switch { on }): Form<Switch>) -> Response {
    visitor.back_to("gateways".into(), visitor.caller.ask(&ForwardInbox { id, forwards_inbox: on })).await
}

async fn unlink(visitor: Visitor, Path(id): Path<LinkId>) -> Response {
    visitor.back_to("gateways".into(), visitor.caller.ask(&RemoveChatLink { id })).await
}
