//! The cluster's clients. Like real ones, they try again, on any gateway or node, until they have an answer.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context as _, ensure};
use bus::raw::jetstream;
use chancery_tests::{Cluster, Endpoint, http_client};
use reqwest::{Method, RequestBuilder};
use schemas::{OrgId, Page, SessionId, TaskId, subject, task::Task};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::job::Job;

const PAUSE: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_secs(1);
const NATS_TIMEOUT: Duration = Duration::from_secs(3);
/// Longer than the gateway takes to say that it cannot answer.
const HTTP_TIMEOUT: Duration = Duration::from_secs(12);

pub(crate) struct Clients {
    http: reqwest::Client,
    gateways: Vec<String>,
    token: String,
    nats: jetstream::Context,
    turn: AtomicUsize,
    latest_session: Mutex<Option<SessionId>>,
}

/// Repeats `attempt` until it succeeds. The caller bounds the time.
pub(crate) async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = anyhow::Result<T>>,
{
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(_) => sleep(PAUSE).await,
        }
    }
}

impl Clients {
    pub(crate) async fn of(cluster: &Cluster) -> Self {
        let Endpoint { token, nats, .. } = cluster.endpoint().clone();
        let options = cluster.nats_options().ping_interval(POLL).connection_timeout(NATS_TIMEOUT);
        let options = options.add_root_certificates(cluster.data().join("tls/ca.pem"));
        // It learns of the other nodes from the first.
        let nats =
            options.request_timeout(Some(NATS_TIMEOUT)).connect(nats.url).await.expect("the client's login works");
        Self {
            http: http_client(),
            gateways: ["gateway-1", "gateway-2"].map(|name| cluster.gateway_url(name)).into(),
            token,
            nats: jetstream::new(nats),
            turn: AtomicUsize::default(),
            latest_session: Mutex::default(),
        }
    }

    /// The same for every try.
    pub(crate) fn body(&self, job: &Job) -> Value {
        let session = self.latest_session.lock().unwrap_or_else(PoisonError::into_inner).clone();
        json!({"prompt": job.name(), "session_id": session.filter(|_| job.joins_session)})
    }

    /// Succeeds if the cluster says that it has stored the task.
    pub(crate) async fn submit(&self, job: &Job, body: &Value) -> anyhow::Result<TaskId> {
        if job.over_nats {
            // With no `Nats-Msg-Id`, the broker stores every repeat, and the product has to notice it.
            let mut body = body.clone();
            body["id"] = job.name().into();
            self.nats.publish(subject::tasks(&OrgId::default()), body.to_string().into()).await?.await?;
            return Ok(job.name().parse()?);
        }
        let request = self.request(Method::POST, "/v1/tasks").header("Idempotency-Key", job.name()).json(body);
        let task: Task = serde_json::from_str(&text(request).await?)?;
        *self.latest_session.lock().unwrap_or_else(PoisonError::into_inner) = Some(task.session_id);
        Ok(task.id)
    }

    /// Waits for the task's end, on the surface that it was sent over.
    pub(crate) async fn ended(&self, job: &Job, id: &TaskId) -> Task {
        loop {
            let task = if job.over_nats { self.result(id).await } else { self.task(id).await };
            match task {
                Ok(task) if task.status.has_ended() => return task,
                _ => sleep(POLL).await,
            }
        }
    }

    async fn task(&self, id: &TaskId) -> anyhow::Result<Task> {
        Ok(serde_json::from_str(&self.get(&format!("/v1/tasks/{id}?wait=5")).await?)?)
    }

    async fn result(&self, id: &TaskId) -> anyhow::Result<Task> {
        let org = OrgId::default();
        let results = self.nats.get_stream_no_info(subject::results_stream(&org)).await?;
        Ok(serde_json::from_slice(&results.get_last_raw_message_by_subject(&subject::result(&org, id)).await?.payload)?)
    }

    async fn get(&self, path: &str) -> anyhow::Result<String> {
        text(self.request(Method::GET, path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> anyhow::Result<String> {
        text(self.request(Method::POST, path).json(&body)).await
    }

    /// Every page of a list.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let request = self.request(Method::GET, path).query(&[("cursor", &cursor)]);
            let page: Page<T> = serde_json::from_str(&text(request).await?)?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let gateway = &self.gateways[self.turn.fetch_add(1, Ordering::Relaxed) % self.gateways.len()];
        self.http.request(method, format!("{gateway}{path}")).bearer_auth(&self.token).timeout(HTTP_TIMEOUT)
    }
}

pub(crate) async fn text(request: RequestBuilder) -> anyhow::Result<String> {
    let response = request.send().await?;
    let (status, url) = (response.status(), response.url().clone());
    let body = response.text().await.context("the answer broke off")?;
    // A fault may cause these two, and nothing else.
    if !status.is_success() && ![409, 503].contains(&status.as_u16()) {
        println!("unexpected: {url} answered {body}");
    }
    ensure!(status.is_success(), "{body}");
    Ok(body)
}
