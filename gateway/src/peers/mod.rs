//! Other people's protocols. Each only translates: its tasks take the same door and the same gate as the API's.
//! They follow their own standards, so the OpenAPI document leaves them out.

mod a2a;
mod mcp;
mod openai;
mod progress;
mod synadia;
mod tunnel;

use std::sync::Arc;

use axum::{
    Router,
    routing::{any, get, post},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use schemas::{
    ArtifactId, Problem, Timestamp,
    agents::{Agent, ListAgents},
    artifact::{Artifact, ReadArtifact, UploadArtifact},
    seat::{self, Sender},
    task::DEFAULT_AGENT,
};

pub(crate) use self::{
    a2a::CardKey,
    mcp::{OpenCalls, PATH as MCP_PATH},
};
use crate::{Caller, Gateway, Pages, download};

/// A request to one of these may be held until its task has ended.
pub(crate) const WAITING_PATHS: [&str; 3] = [MCP_PATH, a2a::PATH, openai::PATH];

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route(MCP_PATH, any(mcp::serve))
        .route(mcp::METADATA_PATH, get(mcp::metadata))
        .route(&format!("{}{MCP_PATH}", mcp::METADATA_PATH), get(mcp::metadata))
        .route(a2a::PATH, post(a2a::serve))
        .route(&format!("{}/", a2a::PATH), post(a2a::serve))
        .route(schemas::a2a::CARD_PATH, get(a2a::card))
        .route(a2a::KEYS_PATH, get(a2a::keys))
        .route(openai::PATH, post(openai::complete))
        .route("/v1/models", get(openai::list_models))
        .route("/v1/models/{name}", get(openai::get_model))
}

/// Answers the bus's clients until the process stops.
pub(crate) async fn serve_bus(gateway: &Arc<Gateway>, api: Router) -> Result<(), Problem> {
    let (mut requests, gateway) = (Box::pin(gateway.bus.take_from_clients(seat::ALL_INBOUND).await?), gateway.clone());
    tokio::spawn(synadia::beat(gateway.clone()));
    tokio::spawn(async move {
        while let Some(request) = requests.next().await {
            match Sender::of(request.subject()) {
                Some((_, subject)) if subject == seat::API => drop(tokio::spawn(tunnel::answer(api.clone(), request))),
                Some((sender, subject)) => {
                    drop(tokio::spawn(synadia::answer(gateway.clone(), sender, subject, request)))
                }
                None => {}
            }
        }
    });
    Ok(())
}

/// An agent, as other protocols list it.
struct Listed {
    handle: String,
    description: String,
    updated_at: Timestamp,
}

impl Caller {
    /// `default` first.
    async fn agents(&self) -> Result<Vec<Listed>, Problem> {
        let description = "The installation's own agent".into();
        let mut agents = vec![Listed { handle: DEFAULT_AGENT.into(), description, updated_at: Timestamp::default() }];
        for Agent { handle, description, updated_at, .. } in self.every_page(|page| ListAgents { page }).await? {
            agents.push(Listed { handle, description, updated_at });
        }
        Ok(agents)
    }

    /// The same file in the same place of the same request is the same upload, so a repeat stays a repeat.
    async fn upload(&self, request: &str, name: String, encoded: &str) -> Result<ArtifactId, Problem> {
        use base64::prelude::{BASE64_STANDARD, Engine as _};
        let content =
            BASE64_STANDARD.decode(encoded).map_err(|_| Problem::invalid("a file's content is not base64"))?;
        let ticket = format!("{request}-{}", schemas::Digest::of(&content));
        Ok(self.ask(&UploadArtifact { ticket, name, content: content.into(), label: None }).await?.id)
    }

    /// Nothing, if it is too large to go inside a reply.
    async fn inline(&self, artifact: &Artifact) -> Result<Option<Bytes>, Problem> {
        const MAX_BYTES: u64 = 4 << 20;
        if artifact.size > MAX_BYTES {
            return Ok(None);
        }
        let read = |cursor| async move {
            let piece = self.ask(&ReadArtifact { id: artifact.id.clone(), cursor }).await?;
            if piece.content.is_empty() { Err(Problem::internal("an artifact ends early")) } else { Ok(piece) }
        };
        let content: Vec<u8> = download::pieces(artifact.clone(), read).map_ok(Vec::from).try_concat().await?;
        Ok(Some(content.into()))
    }

    fn link_to(&self, artifact: &Artifact) -> String {
        self.gateway.address_of(&format!("v1/artifacts/{}/content", artifact.id))
    }
}
