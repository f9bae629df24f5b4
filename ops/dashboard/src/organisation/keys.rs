//! API keys.

use std::time::Duration;

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    ActorId, KeyId, Page, PageRequest, Timestamp,
    access::{KeyScope, Right},
    keys::{ApiKey, ListKeys, NewKey, RevokeKey},
};
use serde::Deserialize;

use super::{Fields, Issued};
use crate::{
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

const TAB: &str = "API keys";

pub(super) fn routes() -> Pages {
    Pages::new().route("/keys", get(list).post(add)).route("/keys/{id}/revoke", post(revoke))
}

#[derive(Deserialize)]
struct View {
    cursor: Option<String>,
    holder: Option<ActorId>,
}

#[derive(Template)]
#[template(path = "organisation/keys.html")]
struct Keys {
    page: Page<ApiKey>,
    own: ActorId,
    holder: Option<ActorId>,
    is_admin: bool,
}

async fn list(visitor: Visitor, Query(View { cursor, holder }): Query<View>) -> Response {
    let (request, own) = (ListKeys { page: PageRequest { cursor } }, visitor.caller.context.actor.clone());
    visitor
        .tab(TAB, async {
            Ok(Keys { page: visitor.read(&request).await?, own, holder, is_admin: visitor.may(Right::Admin) })
        })
        .await
}

async fn add(visitor: Visitor, Form(form): Form<Fields>) -> Response {
    let body = async {
        let key = NewKey {
            name: form.one("name").unwrap_or_default(),
            holder: form.parsed("holder")?.pop(),
            scopes: Some(form.parsed("scopes")?.into_iter().collect()),
            expires_at: form
                .parsed::<u16>("days")?
                .pop()
                .map(|days| Timestamp::now() + Duration::from_hours(24) * days.into()),
        };
        let issued = visitor.caller.issue_key(key).await?;
        let advice = "Send it as a bearer token, or give it to the command line in CHANCERY_TOKEN.".into();
        Ok(Issued {
            heading: format!("A key for {}", issued.key.holder),
            secret: issued.token,
            advice,
            back: "keys".into(),
        })
    };
    visitor.tab(TAB, body).await
}

async fn revoke(visitor: Visitor, Path(id): Path<KeyId>) -> Response {
    visitor.back_to("keys".into(), visitor.caller.ask(&RevokeKey { id })).await
}
