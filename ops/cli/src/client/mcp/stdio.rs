//! Passes an MCP client's lines on to `/mcp`, and the answers back. The key stays here, out of the client's reach.

use std::{
    collections::HashMap,
    io::Write as _,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use futures::StreamExt;
use reqwest::{Method, header};
use schemas::Problem;
use serde_json::{Value, json};
use sse_stream::SseStream;
use tokio::task::{AbortHandle, JoinSet};

use crate::client::{
    api::{Api, root_cause},
    keyboard::input_lines,
};

const LAST_ANSWERS: Duration = Duration::from_secs(5);
const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

pub(super) async fn bridge(api: &Api) -> Result<()> {
    let mut lines = input_lines();
    let (mut relays, mut open, revision) =
        (JoinSet::new(), HashMap::<String, AbortHandle>::new(), Arc::new(OnceLock::new()));
    while let Some(line) = lines.recv().await {
        while relays.try_join_next().is_some() {}
        open.retain(|_, relay| !relay.is_finished());
        let message: Value = match serde_json::from_str(&line) {
            Ok(message) => message,
            Err(_) if line.trim().is_empty() => continue,
            Err(error) => {
                fail(&Value::Null, -32700, &error.to_string());
                continue;
            }
        };
        // Over HTTP, a request is cancelled by hanging up.
        if message["method"] == "notifications/cancelled" {
            open.remove(&message["params"]["requestId"].to_string()).iter().for_each(AbortHandle::abort);
        } else if let Some(id) = message.get("id").cloned().filter(|_| message["method"].is_string()) {
            let (api, revision) = (api.clone(), revision.clone());
            open.insert(
                id.to_string(),
                relays.spawn(async move {
                    if let Err(error) = relay(&api, &message, &revision).await {
                        fail(&id, -32603, &format!("{error:#}"));
                    }
                }),
            );
        }
    }
    // What is still open after this is hung up on, and so cancelled.
    let _ = tokio::time::timeout(LAST_ANSWERS, async { while relays.join_next().await.is_some() {} }).await;
    Ok(())
}

/// Sends once: a call that may have been taken must not be made again.
async fn relay(api: &Api, message: &Value, negotiated: &OnceLock<String>) -> Result<()> {
    let params = &message["params"];
    let revision = params["_meta"][REVISION_KEY].as_str().or(negotiated.get().map(String::as_str));
    let headers = [
        ("mcp-protocol-version", revision),
        ("mcp-method", message["method"].as_str()),
        ("mcp-name", params["name"].as_str()),
    ];
    let request =
        api.bare(Method::POST, "/mcp")?.header(header::ACCEPT, "application/json, text/event-stream").json(message);
    let request = headers
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .fold(request, |it, (name, value)| it.header(name, value));
    let response =
        request.send().await.map_err(|error| anyhow::anyhow!("cannot reach Chancery ({})", root_cause(&error)))?;
    let pass_on = |answer: Value| {
        if let Some(revision) = answer["result"]["protocolVersion"].as_str() {
            negotiated.get_or_init(|| revision.into());
        }
        if answer["result"]["tools"] == json!([]) {
            eprintln!("Nothing is offered: list tools or agents under [mcp_export] in the configuration.");
        }
        print(&answer);
        answer.get("method").is_none()
    };
    if response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
        let mut events = std::pin::pin!(SseStream::from_bytes_stream(response.bytes_stream()));
        while let Some(Ok(event)) = events.next().await {
            if event.data.and_then(|data| serde_json::from_str(&data).ok()).is_some_and(pass_on) {
                return Ok(());
            }
        }
        bail!("the connection to Chancery broke; a call may have taken effect");
    }
    let status = response.status();
    let answer: Value = response.json().await.with_context(|| format!("Chancery answered {status}"))?;
    if answer.get("jsonrpc").is_none() {
        bail!(serde_json::from_value::<Problem>(answer)?);
    }
    pass_on(answer);
    Ok(())
}

fn fail(id: &Value, code: i32, message: &str) {
    print(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}));
}

/// A client that has gone wants nothing.
fn print(message: &Value) {
    let _ = writeln!(std::io::stdout().lock(), "{message}");
}
