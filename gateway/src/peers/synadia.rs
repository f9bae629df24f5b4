//! Synadia's agent protocol 0.3. A client finds the agents that its account sees, as `agents.VERB.chancery.ORG.HANDLE`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bus::Inbound;
use schemas::{
    ActorId, Context, InstanceId, Problem, SessionId, TaskId, Timestamp,
    access::{Access, KeyScope},
    people::Clearance,
    questions::AnswerQuestion,
    seat::{self, ListSeats, Seated, Sender},
    session::SubmitTask,
    task::{NewTask, Surface},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    Listed,
    progress::{Progress, Wanted, with_choices},
};
use crate::{Caller, Gateway};

const PROTOCOL: &str = "0.3";
const SERVICE: &str = "agents";
const KIND: &str = "chancery";
const BEAT: Duration = Duration::from_secs(30);
/// Its clients give up after a minute's silence.
const KEEP_ALIVE: Duration = Duration::from_secs(20);
/// Just short of how long the broker carries replies.
const LONGEST_STREAM: Duration = Duration::from_mins(14);
const PIECE_BYTES: usize = 64 << 10;

#[derive(Default, Deserialize)]
struct Envelope {
    prompt: String,
    attachments: Option<Vec<Attachment>>,
    /// Chancery's own addition: the session to go on with.
    session_id: Option<SessionId>,
}

#[derive(Deserialize)]
struct Attachment {
    filename: String,
    content: String,
}

impl Envelope {
    fn read(payload: &[u8]) -> Result<Self, Problem> {
        if payload.trim_ascii_start().starts_with(b"{") {
            return crate::body::parse(payload);
        }
        let prompt = String::from_utf8(payload.into()).map_err(|_| Problem::invalid("a prompt must be UTF-8"))?;
        Ok(Self { prompt, ..Self::default() })
    }
}

/// A client, known by the broker's stamp. Only a key that may run tasks reaches these subjects.
struct Client {
    caller: Caller,
    sender: Sender,
}

impl Client {
    fn new(gateway: &Arc<Gateway>, sender: Sender, context: Context, access: Access) -> Self {
        let access = Access { scopes: [KeyScope::Read, KeyScope::Run].into(), ..access };
        Self { caller: Caller { gateway: gateway.clone(), context: context.with(access) }, sender }
    }

    fn seated(gateway: &Arc<Gateway>, Seated { seat, access }: Seated) -> Self {
        Self::new(gateway, Sender::Seat(seat.number), Context::new(seat.org, seat.actor), access)
    }

    async fn of(gateway: &Arc<Gateway>, sender: Sender) -> Result<Self, Problem> {
        let gone = || Problem::forbidden("that account is disabled");
        match &sender {
            Sender::Seat(number) => {
                let seated = gateway.ask_for_anyone(&ListSeats { number: Some(*number), account: None }).await?.pop();
                Ok(Self::seated(gateway, seated.ok_or_else(gone)?))
            }
            Sender::Host(org) => {
                let context = Context::new(org.clone(), ActorId::service_account());
                let access = Clearance::built_in(&context.actor).ok_or_else(gone)?.access;
                Ok(Self::new(gateway, sender, context, access))
            }
        }
    }

    fn subject(&self, verb: &str, agent: &str) -> String {
        format!("{SERVICE}.{verb}.{KIND}.{}.{agent}", self.caller.context.org)
    }

    /// Every replica answers for the same instance.
    fn instance(&self, agent: &Listed) -> InstanceId {
        InstanceId::derive(&[self.caller.context.org.as_str(), &agent.handle])
    }

    fn heartbeat(&self, agent: &Listed) -> String {
        let (owner, instance_id) = (&self.caller.context.org, self.instance(agent));
        let beat = json!({"agent": KIND, "owner": owner, "session": agent.handle, "instance_id": instance_id,
            "ts": Timestamp::now(), "interval_s": BEAT.as_secs(), "protocol_version": PROTOCOL});
        beat.to_string()
    }

    async fn beat_for(&self, agents: &[Listed]) {
        for agent in agents {
            let subject = seat::outbound(&self.sender, &self.subject("hb", &agent.handle));
            self.caller.gateway.bus.tell_clients(subject, self.heartbeat(agent).into()).await;
        }
    }

    async fn discover(&self, verb: &str, instance: Option<&str>, request: &Inbound) -> Result<(), Problem> {
        let mut agents = self.caller.agents().await?;
        agents.retain(|agent| instance.is_none_or(|instance| instance == self.instance(agent).as_str()));
        for agent in &agents {
            let metadata = json!({"agent": KIND, "owner": self.caller.context.org, "session": agent.handle, "protocol_version": PROTOCOL});
            let endpoint = |verb, metadata| json!({"name": verb, "subject": self.subject(verb, &agent.handle), "queue_group": SERVICE, "metadata": metadata});
            let endpoints = [
                endpoint("prompt", json!({"max_payload": "1MB", "attachments_ok": "true"})),
                endpoint("status", json!({})),
            ];
            let info = json!({"type": format!("io.nats.micro.v1.{}_response", verb.to_lowercase()), "name": SERVICE,
                "id": self.instance(agent), "version": env!("CARGO_PKG_VERSION"), "description": agent.description,
                "metadata": metadata, "endpoints": endpoints});
            request.answer(&[], info.to_string()).await;
        }
        self.beat_for(&agents).await;
        Ok(())
    }

    async fn prompt(&self, agent: &str, request: &Inbound) -> Result<(), Problem> {
        let (Envelope { prompt, attachments, session_id }, caller) = (Envelope::read(request.payload())?, &self.caller);
        let (id, mut files) = (TaskId::generate(), Vec::new());
        for Attachment { filename, content } in attachments.into_iter().flatten() {
            files.push(caller.upload(id.as_str(), filename, &content).await?);
        }
        let task = NewTask { prompt, session_id, agent: Some(agent.into()), attachments: files, ..NewTask::default() };
        let task = caller.submit(&SubmitTask { id, keyed: false, task, surface: Surface::Bus }).await?;
        let send =
            async |kind: &str, data: Value| request.answer(&[], json!({"type": kind, "data": data}).to_string()).await;
        send("status", "ack".into()).await;
        send("task", json!({"id": task.id, "session_id": task.session_id})).await;
        let (began, id) = (Instant::now(), task.id.clone());
        let mut news = caller.follow(task);
        loop {
            if began.elapsed() > LONGEST_STREAM {
                return Err(Problem::unavailable(format!("the stream has ended, and the task {id} goes on")));
            }
            match timeout(KEEP_ALIVE, news.recv()).await {
                Err(_) => send("status", "ack".into()).await,
                Ok(Some(Progress::Text(text))) => {
                    let mut rest = text.as_str();
                    while !rest.is_empty() {
                        let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
                        send("response", piece.into()).await;
                        rest = after;
                    }
                }
                Ok(Some(Progress::Waiting(task))) => match caller.wanted_by(&task).await {
                    Wanted::Leave => send("status", caller.plea_for_leave().into()).await,
                    Wanted::Answer(question) => {
                        let reply_subject = format!("{}.{}", self.subject("prompt", agent), question.id);
                        send("query", json!({"id": question.id, "reply_subject": reply_subject, "prompt": with_choices(&question)})).await;
                    }
                },
                Ok(Some(Progress::Ended(task))) if task.output.is_some() => return Ok(()),
                Ok(Some(Progress::Ended(task))) => {
                    return Err(task.error.unwrap_or_else(|| Problem::invalid("the task was cancelled")));
                }
                Ok(Some(Progress::Lost(problem))) => return Err(problem),
                Ok(None) => return Err(Problem::unavailable("the task cannot be followed")),
            }
        }
    }

    async fn serve(&self, tokens: &[&str], request: &Inbound) -> Result<(), Problem> {
        let is_own = |org: &str| org == self.caller.context.org.as_str();
        match *tokens {
            ["$SRV", verb @ ("PING" | "INFO")] | ["$SRV", verb @ ("PING" | "INFO"), SERVICE] => {
                self.discover(verb, None, request).await
            }
            ["$SRV", verb @ ("PING" | "INFO"), SERVICE, instance] => self.discover(verb, Some(instance), request).await,
            ["$SRV", ..] => Ok(()),
            [SERVICE, "prompt", KIND, org, agent] if is_own(org) => self.prompt(agent, request).await,
            [SERVICE, "prompt", KIND, org, _, question] if is_own(org) => {
                let (answer, ticket) = (Envelope::read(request.payload())?.prompt, self.caller.gateway.ticket());
                self.caller.ask(&AnswerQuestion { id: question.parse()?, answer, ticket }).await.map(drop)
            }
            [SERVICE, "status", KIND, org, handle] if is_own(org) => {
                let agent = self.caller.agents().await?.into_iter().find(|agent| agent.handle == handle);
                request.answer(&[], self.heartbeat(&agent.ok_or_else(|| Problem::not_found("agent", handle))?)).await;
                Ok(())
            }
            _ => Err(Problem::not_found("agent", "at that subject")),
        }
    }
}

pub(super) async fn answer(gateway: Arc<Gateway>, sender: Sender, subject: String, request: Inbound) {
    let tokens: Vec<_> = subject.split('.').collect();
    if let Err(problem) = async { Client::of(&gateway, sender).await?.serve(&tokens, &request).await }.await {
        let headers =
            [("Nats-Service-Error-Code", &*problem.status.to_string()), ("Nats-Service-Error", &problem.title)];
        request.answer(&headers, json!({"error": problem.code, "message": problem.detail}).to_string()).await;
    }
    if tokens.get(1) == Some(&"prompt") {
        request.answer(&[], "").await;
    }
}

/// Tells every account that may be connected of the agents that it sees.
pub(super) async fn beat(gateway: Arc<Gateway>) {
    loop {
        tokio::time::sleep(BEAT).await;
        let seats = gateway.ask_for_anyone(&ListSeats { number: None, account: None }).await.unwrap_or_default();
        let host = Client::of(&gateway, Sender::Host(Default::default())).await;
        for client in seats.into_iter().map(|seated| Client::seated(&gateway, seated)).chain(host) {
            client.beat_for(&client.caller.agents().await.unwrap_or_default()).await;
        }
    }
}
