//! The gateway's HTTP API, and how a request outlasts a restart.

use std::{
    error::Error,
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use reqwest::{Client, Method, RequestBuilder, Response};
use schemas::{
    Code, Page, Problem, TaskId,
    artifact::Artifact,
    task::{NewTask, Task},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};

use super::{invocation, place::Place, screen::line};
use crate::Target;

/// How long to keep trying a gateway that has never answered: enough for `up` to replace it.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// How long to keep trying one that has, or that may have taken a request.
const PATIENCE: Duration = Duration::from_secs(60);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Query parameters. One without a value is left out.
pub(super) type Query<'a> = &'a [(&'a str, Option<String>)];

#[derive(Clone)]
pub(super) struct Api {
    http: Client,
    reply_timeout: Duration,
    place: Place,
    reached: Arc<AtomicBool>,
    /// How a suggested command starts, so that it reaches this installation too.
    pub program: String,
}

enum Failure {
    Passing { error: anyhow::Error, pause: Duration },
    Final(anyhow::Error),
}

impl Api {
    pub(super) fn new(target: &Target) -> Result<Self> {
        let place = Place::of(target)?;
        Ok(Self {
            http: place.client(REPLY_TIMEOUT)?,
            reply_timeout: REPLY_TIMEOUT,
            place,
            reached: Arc::default(),
            program: invocation::program(target),
        })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(Method::GET, path, |request| request).await
    }

    pub(super) async fn get_with<T: DeserializeOwned>(&self, path: &str, query: Query<'_>) -> Result<T> {
        self.json(Method::GET, path, |request| request.query(query)).await
    }

    /// Copies a reply to standard output as it comes, and unchanged, since signatures may cover it.
    pub(super) async fn export(&self, path: &str, query: Query<'_>) -> Result<()> {
        let mut response = self.open(Method::GET, path, |request| request.query(query)).await?;
        let broke_off =
            |error| anyhow!("the export broke off and is incomplete ({}); run it again", root_cause(&error));
        while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
            io::stdout().write_all(&chunk)?;
        }
        Ok(io::stdout().flush()?)
    }

    pub(super) async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.json(Method::POST, path, |request| request.json(body)).await
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.json(method, path, |request| request.json(body)).await
    }

    pub(super) async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(Method::DELETE, path, |request| request).await
    }

    /// Follows pages until there are no more, or `limit` items.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        limit: Option<usize>,
    ) -> Result<Vec<T>> {
        let limit = limit.unwrap_or(usize::MAX);
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page: Page<T> =
                self.json(Method::GET, path, |request| request.query(query).query(&[("cursor", &cursor)])).await?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() || items.len() >= limit {
                items.truncate(limit);
                return Ok(items);
            }
        }
    }

    pub(super) async fn submit(&self, task: &NewTask) -> Result<Task> {
        task.validate()?;
        self.post_once("/v1/tasks", task).await
    }

    /// Every try carries the same idempotency key, so a lost reply makes nothing twice.
    pub(super) async fn post_once<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let key = TaskId::generate();
        self.json(Method::POST, path, |request| request.header("Idempotency-Key", key.as_str()).json(body)).await
    }

    /// A retry may store a second copy, which no task attaches and which expires.
    pub(super) async fn upload(&self, name: &str, label: Option<&str>, content: Bytes) -> Result<Artifact> {
        self.post_file("/v1/artifacts", &[("name", Some(name.into())), ("label", label.map(String::from))], content)
            .await
    }

    pub(super) async fn post_file<T: DeserializeOwned>(
        &self,
        path: &str,
        query: Query<'_>,
        content: Bytes,
    ) -> Result<T> {
        let reply_timeout = REPLY_TIMEOUT + Duration::from_secs(content.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let patient = Self { http: self.place.client(reply_timeout)?, reply_timeout, ..self.clone() };
        patient.json(Method::POST, path, |request| request.query(query).body(content.clone())).await
    }

    pub(super) async fn cancel(&self, id: &TaskId) -> Result<Task> {
        self.json(Method::POST, &format!("/v1/tasks/{id}/cancel"), |request| request).await
    }

    /// For requests that may wait for a person.
    pub(super) fn patient(&self) -> Result<Self> {
        Ok(Self { http: self.place.client(Duration::from_hours(24))?, ..self.clone() })
    }

    /// For a request that must not be repeated.
    pub(super) fn bare(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let (url, token) = self.place.locate()?;
        Ok(self.http.request(method, format!("{url}{path}")).bearer_auth(token))
    }

    /// A successful response, with its body still to be read.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        self.persist(|| self.attempt(method.clone(), path, &finish)).await
    }

    async fn json<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let read = || async {
            let response = self.attempt(method.clone(), path, &finish).await?;
            response.bytes().await.map_err(|error| passing(anyhow!("the reply broke off: {}", root_cause(&error))))
        };
        serde_json::from_slice(&self.persist(read).await?)
            .map_err(|error| anyhow!("the reply to {path} is not one that Chancery sends: {}", line(error)))
    }

    async fn persist<T, F: Future<Output = Result<T, Failure>>>(&self, attempt: impl Fn() -> F) -> Result<T> {
        let started = Instant::now();
        loop {
            let (error, pause) = match attempt().await {
                Ok(value) => return Ok(value),
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Passing { error, pause }) => (error, pause),
            };
            let patience = if self.reached.load(Ordering::Relaxed) { PATIENCE } else { FIRST_PATIENCE };
            if started.elapsed().saturating_add(pause) > patience {
                return Err(error);
            }
            sleep(pause).await;
        }
    }

    async fn attempt(
        &self,
        method: Method,
        path: &str,
        finish: &impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let (url, token) = self.place.locate().map_err(passing)?;
        let request = self.http.request(method, format!("{url}{path}"));
        let request = finish(request.bearer_auth(token).header("Chancery-Surface", "cli"));
        let sent = timeout(self.reply_timeout, request.send()).await;
        if !matches!(&sent, Ok(Err(error)) if error.is_connect() || error.is_builder()) {
            self.reached.store(true, Ordering::Relaxed);
        }
        let unreachable =
            |cause: String| passing(anyhow!("cannot reach Chancery at {url} ({cause}); {}", self.place.remedy(&cause)));
        match sent {
            Ok(Ok(response)) if response.status().is_success() => Ok(response),
            Ok(Ok(response)) => Err(refusal(&url, response).await),
            Ok(Err(error)) => Err(unreachable(root_cause(&error))),
            Err(_) => Err(unreachable("no reply".into())),
        }
    }
}

async fn refusal(url: &str, response: Response) -> Failure {
    let status = response.status();
    let Ok(mut problem) = response.json::<Problem>().await else {
        let error = anyhow!("{url} answered {status}, and not as Chancery does; check the address");
        // A proxy answers so while the gateway behind it restarts.
        return if matches!(status.as_u16(), 502..=504) { passing(error) } else { Failure::Final(error) };
    };
    problem.detail = line(&problem.detail);
    match problem.code {
        Code::Unavailable | Code::Overloaded | Code::RateLimited => Failure::Passing {
            pause: problem.retry_after.map_or(RETRY_PAUSE, Duration::from_secs).max(RETRY_PAUSE),
            error: problem.into(),
        },
        Code::Unauthorized => {
            Failure::Final(anyhow!("{url} refused the key ({problem}); check --token and CHANCERY_TOKEN"))
        }
        _ => Failure::Final(problem.into()),
    }
}

fn passing(error: anyhow::Error) -> Failure {
    Failure::Passing { error, pause: RETRY_PAUSE }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| line(error), root_cause)
}

/// A name as one step of a path.
pub(super) fn step(name: &str) -> String {
    percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC).to_string()
}

/// Whether the gateway refused with this code.
pub(super) fn refused_as(error: &anyhow::Error, code: Code) -> bool {
    error.downcast_ref::<Problem>().is_some_and(|problem| problem.code == code)
}
