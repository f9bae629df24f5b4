//! Copying streams out and in with the host's credentials. A copy keeps each message's sequence and time.

use std::{
    io::{Read, Write},
    time::Duration,
};

use async_nats::{Client, Request, jetstream};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use schemas::{OrgId, Problem, subject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Address, ConnectError, Keyring,
    broker_config::{SERVICES_ADMIN, results_admin},
    provision::{admin, require_leader},
    unavailable,
};

const CHUNK_BYTES: u64 = 128 << 10;
/// The broker checks a whole stream before it confirms the last chunk.
const PATIENCE: Duration = Duration::from_secs(600);

/// What the broker needs beside a stream's bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    config: Value,
    state: Value,
    /// Later messages came while the copy was made, and are no part of it.
    pub ends_at: Option<u64>,
}

pub struct Streams {
    services: jetstream::Context,
    results: jetstream::Context,
}

/// Whether messages leave the stream as they are dealt with.
pub fn is_queue(stream: &str) -> bool {
    stream == subject::INPUTS_STREAM || stream.starts_with("TASKS_")
}

/// Whether it holds bodies that other streams and stores refer to.
pub fn is_bucket(stream: &str) -> bool {
    stream.starts_with("OBJ_")
}

impl Streams {
    pub async fn connect(address: &Address, keyring: &Keyring) -> Result<Self, ConnectError> {
        let services = admin(address, keyring, SERVICES_ADMIN).await?;
        Ok(Self { services, results: admin(address, keyring, &results_admin(&OrgId::default())).await? })
    }

    pub async fn require_leader(&self) -> Result<(), Problem> {
        require_leader(&self.services).await
    }

    fn account_of(&self, stream: &str) -> &jetstream::Context {
        if stream == subject::results_stream(&OrgId::default()) { &self.results } else { &self.services }
    }

    /// All but the seats' results, which are in accounts of their own, and the bodies in transit.
    pub async fn names(&self) -> Result<Vec<String>, Problem> {
        let names = self.services.stream_names().chain(self.results.stream_names());
        let mut names: Vec<String> = names.try_collect().await.map_err(unavailable)?;
        names.retain(|name| name.strip_prefix("OBJ_") != Some(subject::TRANSIT_BUCKET));
        Ok(names)
    }

    /// The sequence of the latest message that it has stored.
    pub async fn end_of(&self, stream: &str) -> Result<u64, Problem> {
        Ok(self.account_of(stream).get_stream(stream).await.map_err(unavailable)?.cached_info().state.last_sequence)
    }

    pub async fn save(&self, stream: &str, mut copy: impl Write) -> Result<Description, Problem> {
        let client = self.account_of(stream).client();
        let inbox = client.new_inbox();
        let mut chunks = client.subscribe(inbox.clone()).await.map_err(unavailable)?;
        let request = json!({"deliver_subject": inbox, "no_consumers": true, "chunk_size": CHUNK_BYTES});
        let mut begun = ask(&client, format!("$JS.API.STREAM.SNAPSHOT.{stream}"), request.to_string().into()).await?;
        loop {
            let chunk = tokio::time::timeout(PATIENCE, chunks.next()).await.ok().flatten();
            let chunk = chunk.ok_or_else(|| unavailable(format!("the copy of {stream} broke off")))?;
            if chunk.status.is_some_and(|status| !status.is_success()) {
                return Err(unavailable(format!(
                    "the copy of {stream} failed: {}",
                    chunk.description.unwrap_or_default()
                )));
            }
            if chunk.payload.is_empty() {
                let (config, state) = (begun["config"].take(), begun["state"].take());
                return Ok(Description { name: stream.into(), config, state, ends_at: None });
            }
            copy.write_all(&chunk.payload).map_err(Problem::internal)?;
            if let Some(reply) = chunk.reply {
                client.publish(reply, Bytes::new()).await.map_err(unavailable)?;
            }
        }
    }

    /// Makes the stream, in place of an empty one of its name.
    pub async fn load(&self, description: &Description, replicas: usize, mut copy: impl Read) -> Result<(), Problem> {
        let Description { name, config, state, ends_at } = description;
        let account = self.account_of(name);
        if self.names().await?.contains(name) {
            if self.end_of(name).await? > 0 {
                return Err(Problem::invalid(format!("the stream {name} has been used")));
            }
            account.delete_stream(name).await.map_err(unavailable)?;
        }
        let (client, mut request) = (account.client(), json!({"config": config, "state": state}));
        request["config"]["num_replicas"] = replicas.into();
        let begun = ask(&client, format!("$JS.API.STREAM.RESTORE.{name}"), request.to_string().into()).await?;
        let subject = begun["deliver_subject"].as_str().unwrap_or_default();
        loop {
            let mut chunk = Vec::new();
            let size = copy.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk).map_err(Problem::internal)?;
            ask(&client, subject.into(), chunk.into()).await?;
            if size == 0 {
                break;
            }
        }
        let Some(end) = ends_at else { return Ok(()) };
        let (stream, last) = (account.get_stream_no_info(name).await.map_err(unavailable)?, self.end_of(name).await?);
        for sequence in end + 1..=last {
            match stream.get_raw_message(sequence).await {
                // An erasure took it.
                Err(error) if error.kind() == jetstream::stream::RawMessageErrorKind::NoMessageFound => {}
                _ => drop(stream.delete_message(sequence).await.map_err(unavailable)?),
            }
        }
        Ok(())
    }
}

/// The reply is null if the broker only acknowledges.
async fn ask(client: &Client, subject: String, payload: Bytes) -> Result<Value, Problem> {
    let request = Request::new().payload(payload).timeout(Some(PATIENCE));
    let reply = client.send_request(subject, request).await.map_err(unavailable)?.payload;
    let reply: Value =
        if reply.is_empty() { Value::Null } else { serde_json::from_slice(&reply).map_err(unavailable)? };
    match reply["error"]["description"].as_str() {
        Some(cause) => Err(Problem::internal(format!("the broker refused: {cause}"))),
        None => Ok(reply),
    }
}
