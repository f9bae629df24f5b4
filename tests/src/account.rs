//! Someone with a key to an installation, and ways to make others.

use bus::raw;
use reqwest::Method;
use schemas::{identity::SignInLink, keys::IssuedKey, orgs::FoundedOrg, people::Person};
use serde_json::{Value, json};

use crate::{Endpoint, Installation, Output, PATIENCE, Response, run};

pub struct Account {
    pub(crate) client: reqwest::Client,
    pub(crate) endpoint: Option<Endpoint>,
    /// The sign-in that `page` and `submit_form` share.
    pub(crate) cookie: tokio::sync::OnceCell<String>,
}

impl Account {
    pub(crate) fn unattached() -> Self {
        Self { client: crate::http::client(), endpoint: None, cookie: tokio::sync::OnceCell::new() }
    }

    /// As of the latest start. Its ports change with each one.
    pub fn endpoint(&self) -> &Endpoint {
        self.endpoint.as_ref().expect("the installation has not been started")
    }

    pub fn key(&self) -> &str {
        &self.endpoint().token
    }

    /// Whoever holds `token`, at the same gateway.
    pub fn with_key(&self, token: &str) -> Self {
        Self { endpoint: Some(Endpoint { token: token.into(), ..self.endpoint().clone() }), ..Self::unattached() }
    }

    /// Founds an organisation, and returns its owner.
    pub async fn found(&self, name: &str) -> Self {
        self.with_key(&self.post("/v1/orgs", json!({"name": name})).await.parse::<FoundedOrg>().token)
    }

    /// Makes a key from a body for `POST /v1/keys`.
    pub async fn issue(&self, key: Value) -> IssuedKey {
        self.post("/v1/keys", key).await.parse()
    }

    /// Adds and invites a person, who signs in and makes a key for all that people do.
    pub async fn hire(&self, name: &str, role: &str) -> Self {
        let person: Person = self.post("/v1/people", json!({"name": name, "role": role})).await.parse();
        let link: SignInLink = self.post(&format!("/v1/people/{}/invitation", person.id), json!({})).await.parse();
        let cookie = self.spend(&link.url).await.cookie();
        let visitor = Self { cookie: tokio::sync::OnceCell::from(cookie), ..self.with_key("") };
        let key = json!({"name": "first", "scopes": ["read", "run", "approve", "manage"]});
        let issued: IssuedKey =
            Response::of(visitor.signed_in(Method::POST, "/v1/keys").await.json(&key)).await.parse();
        Self { cookie: visitor.cookie, ..self.with_key(&issued.token) }
    }

    /// Options that log in to the bus with its key.
    pub fn bus_options(&self) -> raw::ConnectOptions {
        let options = raw::ConnectOptions::with_token(self.key().into());
        let options =
            self.endpoint().nats.ca_file.iter().cloned().fold(options, raw::ConnectOptions::add_root_certificates);
        options.connection_timeout(PATIENCE).request_timeout(Some(PATIENCE))
    }
}

impl Installation {
    /// Runs `chancery ARGS` with someone's key.
    pub async fn cli_as(&self, account: &Account, args: &[&str]) -> Output {
        let mut command = self.command(args);
        run(command.env("CHANCERY_URL", &account.endpoint().http).env("CHANCERY_TOKEN", account.key()), b"").await
    }
}
