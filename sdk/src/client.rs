//! Tasks, approvals and questions. Every request is safe to repeat, and is repeated through a restart.

use std::time::{Duration, Instant};

use reqwest::Method;
use schemas::{
    ApprovalId, Code, Page, Problem, QuestionId, TaskId,
    permissions::{Approval, Choice},
    questions::Question,
    task::{NewTask, Task},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Error, Follower,
    transport::{Body, Request, Transport, whole},
};

const PAUSE: Duration = Duration::from_millis(250);
const WAIT_SECONDS: u32 = 15;

/// Clones share a connection.
#[derive(Clone)]
pub struct Client {
    pub(crate) transport: Transport,
    authorization: String,
    patience: Duration,
}

impl Client {
    /// `url` is the gateway's.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    pub fn http(url: &str, key: &str) -> Result<Self, Error> {
        // Fails only if the program has chosen a provider of its own, which then serves.
        let _ = rustls::crypto::ring::default_provider().install_default();
        Ok(Self::with_http(reqwest::Client::builder().build().map_err(Error::unreachable)?, url, key))
    }

    /// For an authority of one's own, or a proxy.
    pub fn with_http(http: reqwest::Client, url: &str, key: &str) -> Self {
        Self::new(Transport::Http { http, url: url.trim_end_matches('/').into() }, key)
    }

    /// `url` is the bus's. The key needs the scope `run`.
    pub async fn nats(url: &str, key: &str) -> Result<Self, Error> {
        let connected = async_nats::ConnectOptions::with_token(key.trim().into()).connect(url).await;
        Ok(Self::with_nats(connected.map_err(Error::unreachable)?, key))
    }

    /// For a connection that needs options of its own, or that goes to a leaf node.
    pub fn with_nats(nats: async_nats::Client, key: &str) -> Self {
        Self::new(Transport::Nats(nats), key)
    }

    fn new(transport: Transport, key: &str) -> Self {
        Self { transport, authorization: format!("Bearer {}", key.trim()), patience: Duration::from_mins(1) }
    }

    /// For how long a request is repeated while Chancery is away or busy. At first, a minute.
    #[must_use]
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Submits a prompt, and returns its task once that has ended or needs a person.
    pub async fn ask(&self, prompt: &str) -> Result<Task, Error> {
        self.settled(&self.submit(&NewTask { prompt: prompt.into(), ..NewTask::default() }).await?.id).await
    }

    /// Returns once the task is stored.
    pub async fn submit(&self, task: &NewTask) -> Result<Task, Error> {
        self.submit_once(TaskId::generate().as_str(), task).await
    }

    /// For 7 days, the same key and task make no second one, so a program that crashes can simply submit again.
    pub async fn submit_once(&self, key: &str, task: &NewTask) -> Result<Task, Error> {
        if !(1..=255).contains(&key.len()) || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Misuse("an idempotency key is one word of 1 to 255 ASCII characters"));
        }
        let mut request = self.request(Method::POST, "/v1/tasks".into(), Some(json!(task)));
        request.headers.push(("idempotency-key", key.into()));
        self.fetch(&request).await
    }

    pub async fn task(&self, id: &TaskId) -> Result<Task, Error> {
        self.get(format!("/v1/tasks/{id}")).await
    }

    /// The task once it has ended or needs a person.
    pub async fn settled(&self, id: &TaskId) -> Result<Task, Error> {
        loop {
            let task: Task = self.get(format!("/v1/tasks/{id}?wait={WAIT_SECONDS}")).await?;
            if task.status.is_at_rest() {
                return Ok(task);
            }
        }
    }

    /// All that happens to a task, from its start. It resumes by itself.
    pub fn follow(&self, task: &Task) -> Follower {
        Follower::new(self.clone(), task)
    }

    pub async fn cancel(&self, id: &TaskId) -> Result<Task, Error> {
        self.post(format!("/v1/tasks/{id}/cancel"), json!({})).await
    }

    /// The calls that wait for leave in the task's session.
    pub async fn approvals(&self, task: &Task) -> Result<Vec<Approval>, Error> {
        Ok(self.get::<Page<_>>(format!("/v1/approvals?status=pending&session_id={}", task.session_id)).await?.items)
    }

    /// Succeeds if that is how the call has been decided, by this request or an earlier one.
    pub async fn decide(&self, id: &ApprovalId, decision: Choice) -> Result<Approval, Error> {
        let path = format!("/v1/approvals/{id}");
        self.settle(path, json!({"decision": decision}), |approval: &Approval| approval.decision == Some(decision))
            .await
    }

    /// Answers one of a task's `questions`.
    pub async fn answer(&self, id: &QuestionId, answer: &str) -> Result<Question, Error> {
        let path = format!("/v1/questions/{id}");
        self.settle(path, json!({"answer": answer}), |question: &Question| question.answer.as_deref() == Some(answer))
            .await
    }

    pub async fn question(&self, id: &QuestionId) -> Result<Question, Error> {
        self.get(format!("/v1/questions/{id}")).await
    }

    async fn settle<T: DeserializeOwned>(
        &self,
        path: String,
        body: Value,
        is_same: impl Fn(&T) -> bool,
    ) -> Result<T, Error> {
        match self.post(path.clone(), body).await {
            Err(late) if late.code() == Some(Code::AlreadyDecided) => {
                Some(self.get(path).await?).filter(is_same).ok_or(late)
            }
            settled => settled,
        }
    }

    async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T, Error> {
        self.fetch(&self.request(Method::GET, path, None)).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(&self, path: String, body: Value) -> Result<T, Error> {
        self.fetch(&self.request(Method::POST, path, Some(body))).await
    }

    pub(crate) fn request(&self, method: Method, path: String, body: Option<Value>) -> Request {
        let body = body.map(|body| body.to_string().into()).unwrap_or_default();
        Request { method, path, headers: vec![("authorization", self.authorization.clone())], body }
    }

    async fn fetch<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        let reply = self.persist(|| async { whole(self.open(request).await?).await }).await?;
        serde_json::from_slice(&reply).map_err(Error::unreadable)
    }

    pub(crate) async fn open(&self, request: &Request) -> Result<Body, Error> {
        let (status, body) = self.transport.send(request).await?;
        if (200..300).contains(&status) {
            return Ok(body);
        }
        Err(match serde_json::from_slice::<Problem>(&whole(body).await?) {
            Ok(problem) => problem.into(),
            // A proxy answers so while the gateway behind it restarts.
            Err(_) if (502..=504).contains(&status) => Error::unreachable(format_args!("a proxy answered {status}")),
            Err(_) => Error::unreadable(format_args!("its status is {status}")),
        })
    }

    pub(crate) async fn persist<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let began = Instant::now();
        loop {
            let error = match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let pause = match &error {
                Error::Unreachable(_) => PAUSE,
                Error::Refused(problem)
                    if matches!(problem.code, Code::Unavailable | Code::Overloaded | Code::RateLimited) =>
                {
                    problem.retry_after.map_or(PAUSE, Duration::from_secs).max(PAUSE)
                }
                _ => return Err(error),
            };
            if began.elapsed().saturating_add(pause) > self.patience {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
        }
    }
}
