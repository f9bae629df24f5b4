//! One's own secrets for connections, and the organisation's own keys for models.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    access::Right,
    secrets::{ListProviderKeys, ListSecrets, SecretSlot, SecretText, SetProviderKey, SetSecret},
};

use super::Fields;
use crate::{input::Form, show, visitor::Visitor};

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/secrets", get(list))
        .route("/secrets/connections", post(set_own))
        .route("/secrets/models", post(set_provider_key))
}

struct Drawer {
    title: &'static str,
    about: &'static str,
    path: &'static str,
    slots: Vec<SecretSlot>,
    may_change: bool,
}

#[derive(Template)]
#[template(path = "organisation/secrets.html")]
struct Secrets {
    drawers: Vec<Drawer>,
}

async fn list(visitor: Visitor) -> Response {
    let body = async {
        let mut drawers = vec![Drawer {
            title: "Your secrets for connections",
            about: "An agent that acts for you sends these. No one can read them back, and no model sees them.",
            path: "secrets/connections",
            slots: visitor.read(&ListSecrets {}).await?.items,
            may_change: visitor.may(Right::Run),
        }];
        if visitor.may(Right::Audit) {
            drawers.push(Drawer {
                title: "The organisation's provider keys",
                about: "With a key here, the organisation's calls to that model go on its own account.",
                path: "secrets/models",
                slots: visitor.read(&ListProviderKeys {}).await?.items,
                may_change: visitor.may(Right::Admin),
            });
        }
        Ok(Secrets { drawers })
    };
    visitor.tab("Secrets", body).await
}

fn read(form: &Fields) -> (String, Option<SecretText>) {
    let secret = form.one("erase").is_none().then(|| SecretText(form.one("secret").unwrap_or_default()));
    (form.one("name").unwrap_or_default(), secret)
}

async fn set_own(visitor: Visitor, Form(form): Form<Fields>) -> Response {
    let (name, secret) = read(&form);
    visitor.back_to("secrets".into(), visitor.caller.ask(&SetSecret { name, secret })).await
}

async fn set_provider_key(visitor: Visitor, Form(form): Form<Fields>) -> Response {
    let (name, secret) = read(&form);
    visitor.back_to("secrets".into(), visitor.caller.ask(&SetProviderKey { name, secret })).await
}
