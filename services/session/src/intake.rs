//! Taking messages off the queues and handing each to its session's driver.

use std::sync::Arc;

use bus::Delivery;
use futures::{StreamExt, stream};
use schemas::{
    ActorId, Code, Context, Digest, OrgId, Problem, ServiceName, SessionId, TaskId, Timestamp,
    event::Submission,
    session::{Wake, WakeReason},
    subject,
    task::{Encoding, Surface, Task, TaskStatus},
};

use crate::{Sessions, bus_task, door, drivers, persist, report, store::Snapshot, turn::Input};

/// Messages are read side by side, and still handed over in the order of their queue.
const READ_AHEAD: usize = 256;

struct Addressed {
    org: OrgId,
    session: SessionId,
    input: Input,
}

impl From<Submission> for Addressed {
    fn from(submission: Submission) -> Self {
        let (org, session) = (submission.requester.org.clone(), submission.session_id.clone());
        Self { org, session, input: Input::Task { submission, tools: None } }
    }
}

pub(crate) fn start(sessions: &Arc<Sessions>, org: OrgId) {
    tokio::spawn(drain(sessions.clone(), subject::tasks_stream(&org)));
    tokio::spawn(drain(sessions.clone(), subject::INPUTS_STREAM.into()));
}

async fn drain(sessions: Arc<Sessions>, stream: String) {
    let mut queue = sessions.bus.consume(stream);
    let start_reading = |delivery: Delivery| {
        let sessions = sessions.clone();
        tokio::spawn(async move { (persist(|| read(&sessions, &delivery)).await, delivery) })
    };
    let mut messages = stream::poll_fn(|context| queue.poll_recv(context)).map(start_reading).buffered(READ_AHEAD);
    while let Some(message) = messages.next().await {
        match message {
            Ok((Ok(Some(Addressed { org, session, input })), delivery)) => {
                drivers::deliver(&sessions, org, session, delivery, input);
            }
            Ok((Ok(None), delivery)) => delivery.ack().await,
            Ok((Err(forged), delivery)) if forged.code == Code::Forbidden => {
                tracing::warn!(%forged, "dropped a queued message");
                delivery.ack().await;
            }
            Ok((Err(problem), delivery)) => {
                tracing::error!(%problem, input = delivery.id, "a message will be read again")
            }
            Err(panic) => tracing::error!(%panic, "a message will be read again"),
        }
    }
}

/// `None` for a message that has been answered here and that no session needs to see.
async fn read(sessions: &Sessions, delivery: &Delivery) -> Result<Option<Addressed>, Problem> {
    let forged = || Problem::new(Code::Forbidden, format!("no one may queue that on {}", delivery.subject));
    match delivery.subject.split_once('.').ok_or_else(forged)? {
        ("tasks", org) => read_client_task(sessions, org.parse().map_err(|_| forged())?, delivery).await,
        ("intake", _) => Ok(Some(sessions.bus.open::<Submission>(delivery, ServiceName::Session).await?.1.into())),
        (_, sender) => {
            let sender = sender.parse().map_err(|_| forged())?;
            let (context, Wake { session_id, reason }) = sessions.bus.open(delivery, sender).await?;
            if matches!(reason, WakeReason::Cancel { .. }) && sender != ServiceName::Session {
                return Err(forged());
            }
            Ok(Some(Addressed { org: context.org, session: session_id, input: Input::Wake(reason) }))
        }
    }
}

async fn read_client_task(sessions: &Sessions, org: OrgId, delivery: &Delivery) -> Result<Option<Addressed>, Problem> {
    let parsed = bus_task::parse(delivery.payload());
    let named = parsed.id.or_else(|| delivery.header("Nats-Msg-Id")?.parse().ok());
    let id = named.clone().unwrap_or_else(|| TaskId::derive(&[org.as_str(), &delivery.id]));
    let traceparent = delivery.header("traceparent").map(Into::into);
    let requester = Context { org: org.clone(), actor: ActorId::service_account(), traceparent };
    let checked = match parsed.task {
        Ok(task) => sessions.check_task(requester, id.clone(), task, Surface::Bus).await,
        Err(malformed) => Err(malformed),
    };
    let request = match &checked {
        Ok(submission) => door::request_digest(submission),
        Err(ours) if ours.status >= 500 => return Err(ours.clone()),
        Err(_) => Digest::of(delivery.payload()),
    };
    if named.is_some() && !sessions.store.of(&org).bind_key(&id, request).await? {
        // The id's own result must stay the stored one, so this refusal reaches only those who listen now.
        let payload = report::encode_result(&refused(&org, &id, door::key_conflict()), parsed.encoding)?;
        sessions.bus.show(subject::result(&org, &id), report::content_type(parsed.encoding), payload).await?;
        return Ok(None);
    }
    match checked {
        Ok(submission) => {
            // The queue has accepted the task, so past the rate it waits and is not refused.
            while let Err(wait) = sessions.rate.take(&org) {
                tokio::time::sleep(wait).await;
            }
            Ok(Some(Submission { encoding: parsed.encoding, ..submission }.into()))
        }
        Err(cause) => refuse(sessions, &org, refused(&org, &id, cause), parsed.encoding).await.map(|()| None),
    }
}

fn refused(org: &OrgId, id: &TaskId, cause: Problem) -> Task {
    let now = Timestamp::now();
    let task = Task::queued(id.clone(), door::own_session(org, id), now);
    Task { status: TaskStatus::Failed, error: Some(cause), ended_at: Some(now), ..task }
}

async fn refuse(sessions: &Sessions, org: &OrgId, task: Task, encoding: Encoding) -> Result<(), Problem> {
    sessions.store.of(org).save(Arc::new(Snapshot::unlogged(task.clone()))).await?;
    report::publish_result(sessions, org, &task, encoding).await
}
