//! Calls an API through a named connection.

use anyhow::{Context as _, anyhow, ensure};
use outbound::{Request, header::CONTENT_TYPE};
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::Outlet,
    text,
    tools::Escalation,
};
use serde::Deserialize;

use crate::{
    membrane::AdmittedCall,
    tool::{Doubt, Plan, Tool},
    web::{Connection, Verb, Web},
};

const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) struct HttpRequest(pub(super) Web);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    connection: String,
    method: Verb,
    /// After the base URL, with any query
    path: String,
    body: Option<String>,
    /// By default, JSON
    content_type: Option<String>,
}

impl HttpRequest {
    fn prepare(&self, arguments: &Arguments) -> anyhow::Result<(&Connection, Request)> {
        let Arguments { connection: name, method, path, body, content_type } = arguments;
        let connection = self.0.connections.get(name).with_context(|| {
            let known: Vec<_> = self.0.connections.keys().map(String::as_str).collect();
            format!("there is no connection named {:?}, only [{}]", text::preview(name, 100), known.join(", "))
        })?;
        let mut request = connection.request(*method, path)?;
        let body = body.clone().unwrap_or_default();
        ensure!(method.writes() || body.is_empty(), "a {method} has no body: put its parameters in the path's query");
        ensure!(body.len() <= MAX_BODY_BYTES, "`body` is larger than {} MiB", MAX_BODY_BYTES >> 20);
        if !body.is_empty() {
            let content_type = content_type.as_deref().filter(|name| !name.is_empty()).unwrap_or("application/json");
            request.headers_mut().insert(CONTENT_TYPE, content_type.parse().context("`content_type` is not valid")?);
        }
        if method.writes() {
            // Some servers refuse a write whose length is not given, even if it is empty.
            request.headers_mut().insert(outbound::header::CONTENT_LENGTH, body.len().into());
            *request.body_mut() = Some(body.into());
        }
        Ok((connection, request))
    }
}

impl Tool for HttpRequest {
    type Arguments = Arguments;
    const NAME: &str = "http_request";
    const DESCRIPTION: &str = "Call an API. Credentials are added for you. Connections:";
    const TIER: Tier = Tier::Network;
    const IDEMPOTENT: bool = false;

    fn sends(&self) -> Outlet {
        Outlet::Connections { hosts: self.0.connections.iter().map(|(name, it)| (name.clone(), it.host())).collect() }
    }

    fn description(&self) -> String {
        let connections = self.0.connections.iter().map(|(name, connection)| {
            let about = connection.description.as_ref().map(|about| format!(" {about}")).unwrap_or_default();
            format!("\n{name}: {} ({}){about}", connection.base_url(), connection.verbs())
        });
        connections.fold(Self::DESCRIPTION.into(), |text, line| text + &line)
    }

    fn escalations(&self) -> Vec<Escalation> {
        let raise = |pattern: &str, tier, reason: &str| Escalation {
            argument: "method".into(),
            pattern: pattern.into(),
            tier,
            reason: reason.into(),
        };
        vec![
            raise("POST|PUT|PATCH", Tier::Write, "changes something in another system"),
            raise("DELETE", Tier::Destructive, "deletes something in another system"),
        ]
    }

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        let (_, request) = self.prepare(&arguments)?;
        let body = arguments.body.filter(|body| !body.is_empty()).map(|body| format!(" with {body}"));
        let Arguments { method, connection, .. } = arguments;
        Ok(format!("{method} {} as {connection}{}", request.url(), body.unwrap_or_default()).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let (connection, mut request) = self.prepare(&arguments)?;
        let connection = self.0.as_caller(call, &arguments.connection, connection).await?;
        let mut if_stopped = anyhow!("the server had not answered");
        if arguments.method.writes() {
            // With this, a server that honours it acts once even if a person retries a call that was in doubt.
            request.headers_mut().insert("idempotency-key", call.id().as_str().parse()?);
            if_stopped = Doubt(if_stopped.to_string()).into();
        }
        let exchange = async {
            let answer = connection.send(request).await?;
            let text = format!("{}\n{}\n{}", answer.status, answer.headers, answer.body);
            ensure!(answer.status.is_success(), "{text}");
            Ok(text)
        };
        self.0.run(call, if_stopped, exchange).await
    }
}
