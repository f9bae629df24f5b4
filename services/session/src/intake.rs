//! Taking messages off the queues and handing each to its session's driver.

use std::{sync::Arc, time::Duration};

use bus::{Delivery, trace::Parent};
use futures::{
    StreamExt,
    stream::{self, FuturesUnordered},
};
use schemas::{
    ActorId, Code, Context, Digest, OrgId, Problem, ServiceName, SessionId, TaskId, Timestamp,
    access::Right,
    event::{Event, Submission},
    seat::Seat,
    session::{Wake, WakeReason},
    subject,
    task::{Encoding, NewTask, Surface, Task, TaskStatus},
};
use tokio::sync::oneshot;

use crate::{
    Sessions,
    arrival::Arrival,
    bus_task, door,
    drivers::{self, Parcel},
    errands,
    letters::{self, Strikes},
    persist, report,
    store::Snapshot,
    turn::Input,
};

/// Messages are read side by side, and still handed over in the order of their queue.
const READ_AHEAD: usize = 256;
/// How many of a queue's tasks may be on their way into their logs. Every organisation shares the logs' stream and the
/// cores, so without this a burst would stand in front of the others' tasks there.
const ENTERING: usize = 64;
/// A session that is stuck gives its tasks' places up.
const ENTRY_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Addressed {
    pub(crate) org: OrgId,
    pub(crate) session: SessionId,
    pub(crate) input: Input,
}

impl From<Submission> for Addressed {
    fn from(submission: Submission) -> Self {
        let (org, session) = (submission.requester.org.clone(), submission.session_id.clone());
        Self { org, session, input: Input::Task { submission, tools: None } }
    }
}

pub(crate) fn start(sessions: &Arc<Sessions>, stream: String) {
    tokio::spawn(drain(sessions.clone(), stream));
}

async fn drain(sessions: Arc<Sessions>, stream: String) {
    let mut queue = sessions.bus.consume(stream);
    let start_reading = |mut delivery: Delivery| {
        let sessions = sessions.clone();
        tokio::spawn(async move { (Box::pin(screen(&sessions, &mut delivery)).await, delivery) })
    };
    let events = errands::Events::pass_on(sessions.clone());
    let inputs =
        stream::poll_fn(|context| queue.poll_recv(context)).filter_map(|it| std::future::ready(events.take(it)));
    let mut messages = inputs.map(start_reading).buffered(READ_AHEAD);
    let mut entries = FuturesUnordered::new();
    while let Some(message) = messages.next().await {
        match message {
            Ok((Ok(Some((Addressed { org, session, input }, strikes))), delivery)) => {
                let (entering, entered) = oneshot::channel();
                let entering = matches!(input, Input::Task { .. }).then_some(entering);
                drivers::deliver(&sessions, org, session, Parcel { delivery, input, strikes, entering });
                entries.push(tokio::time::timeout(ENTRY_PATIENCE, entered));
                if entries.len() >= ENTERING {
                    entries.next().await;
                }
            }
            Ok((Ok(None), delivery)) => delivery.ack().await,
            Ok((Err(forged), delivery)) if forged.code == Code::Forbidden => {
                tracing::warn!(%forged, "dropped a queued message");
                delivery.ack().await;
            }
            Ok((Err(problem), delivery)) => letters::strike(&sessions, &delivery.id, &problem).await,
            Err(panic) => tracing::error!(%panic, "a message will be read again"),
        }
    }
}

/// Reads a message, unless its strikes say that it must be set aside here. `None` if no session needs to see it.
async fn screen(sessions: &Sessions, delivery: &mut Delivery) -> Result<Option<(Addressed, Option<Strikes>)>, Problem> {
    letters::desk::unwrap_replay(sessions, delivery).await?;
    let (delivery, suspect) = (&*delivery, letters::suspect(delivery));
    let strikes = match &suspect {
        Some(input) => persist(|| sessions.store.strikes(input)).await?,
        None => None,
    };
    let reading = match strikes.as_ref().filter(|strikes| strikes.bar_reading()) {
        Some(strikes) => Err(Problem::internal(&strikes.cause)),
        None => letters::unwound(sessions.witness.watch(suspect, persist(|| read(sessions, delivery)))).await,
    };
    match (reading, strikes) {
        (Ok(Some(read)), Some(strikes)) if strikes.bar_driver() => {
            letters::set_aside(sessions, delivery, &strikes, Some(&read)).await.map(|()| None)
        }
        (Err(problem), Some(strikes)) if strikes.condemn() && problem.blames_message() => {
            letters::set_aside(sessions, delivery, &strikes, None).await.map(|()| None)
        }
        (reading, strikes) => Ok(reading?.map(|read| (read, strikes))),
    }
}

/// As far as the subject says. A wake-up names its organisation only in its body.
pub(crate) fn org_of(delivery: &Delivery) -> OrgId {
    if let Some(seat) = Seat::of_task(&delivery.subject) {
        return seat.org;
    }
    let mut tokens = delivery.subject.split('.');
    tokens.next().filter(|&queue| queue != "inputs").and_then(|_| tokens.next()?.parse().ok()).unwrap_or_default()
}

/// The task that a message stands for, as far as can be told without its body.
pub(crate) fn task_in_headers(org: &OrgId, delivery: &Delivery) -> Option<TaskId> {
    let header = delivery.header("Nats-Msg-Id");
    match delivery.subject.split_once('.')?.0 {
        "intake" => header?.strip_prefix("intake:")?.split('#').next()?.parse().ok(),
        "tasks" | "seat" => header.and_then(|id| id.parse().ok()).or_else(|| Some(unnamed_task(org, delivery))),
        _ => None,
    }
}

/// What the id of a client's task is bound to if it is set aside unread, so that only the same bytes can take it up.
pub(crate) fn unread_digest(delivery: &Delivery) -> Digest {
    Digest::of_json(&("unread", Digest::of(delivery.payload())))
}

fn unnamed_task(org: &OrgId, delivery: &Delivery) -> TaskId {
    TaskId::derive(&[org.as_str(), &delivery.id])
}

/// `None` for a message that has been answered here and that no session needs to see.
async fn read(sessions: &Sessions, delivery: &Delivery) -> Result<Option<Addressed>, Problem> {
    let forged = || Problem::new(Code::Forbidden, format!("no one may queue that on {}", delivery.subject));
    match delivery.subject.split_once('.').ok_or_else(forged)? {
        ("tasks", org) => read_client_task(sessions, org.parse().map_err(|_| forged())?, None, delivery).await,
        ("seat", _) => {
            let seat = Seat::of_task(&delivery.subject).ok_or_else(forged)?;
            read_client_task(sessions, seat.org.clone(), Some(&seat), delivery).await
        }
        ("intake", _) => Ok(Some(sessions.bus.open::<Submission>(delivery, ServiceName::Session).await?.1.into())),
        (_, sender) => {
            let sender = sender.parse().map_err(|_| forged())?;
            let (context, Wake { session_id, reason }) = sessions.bus.open(delivery, sender).await?;
            if matches!(reason, WakeReason::Cancel { .. } | WakeReason::Child(_) | WakeReason::Replay { .. })
                && sender != ServiceName::Session
            {
                return Err(forged());
            }
            if let WakeReason::Replay { letter } = &reason {
                return Ok(letters::desk::task_to_replay(sessions, &context.org, letter).await?.map(Into::into));
            }
            Ok(Some(Addressed { org: context.org, session: session_id, input: Input::Wake(reason) }))
        }
    }
}

async fn read_client_task(
    sessions: &Sessions,
    org: OrgId,
    seat: Option<&Seat>,
    delivery: &Delivery,
) -> Result<Option<Addressed>, Problem> {
    let parsed = bus_task::parse(delivery.payload());
    let named = parsed.id.or_else(|| delivery.header("Nats-Msg-Id")?.parse().ok());
    let id = named.clone().unwrap_or_else(|| unnamed_task(&org, delivery));
    let traceparent = delivery.header(Parent::HEADER).and_then(Parent::parse).map(|parent| parent.to_string());
    let actor = seat.map_or_else(ActorId::service_account, |seat| seat.actor.clone());
    let sender = Context { traceparent, ..Context::new(org.clone(), actor) };
    let newer = delivery.header(bus::FORMAT_HEADER).and_then(|format| Problem::if_newer("the task", format));
    let checked = match newer.map_or(parsed.task, Err) {
        Ok(task) => check(sessions, &sender, seat, &id, task, delivery.attempt > 1).await,
        Err(malformed) => Err(malformed),
    };
    let request = match &checked {
        Ok(submission) => submission.request_digest(),
        Err(ours) if ours.status >= 500 && ours.code != Code::NewerFormat => return Err(ours.clone()),
        Err(_) => Digest::of(delivery.payload()),
    };
    let bind = |request| sessions.store.of(&org).bind_key(&id, request, Timestamp::now());
    if named.is_some() && !bind(request).await? && !bind(unread_digest(delivery)).await? {
        // The id's own result must stay the stored one, so this refusal reaches only those who listen now.
        let payload = report::encode_result(&refused(&sender, &id, door::key_conflict()), parsed.encoding)?;
        let subject = seat.map_or_else(|| subject::result(&org, &id), |seat| seat.result(&id));
        sessions.bus.show(subject, report::content_type(parsed.encoding), payload).await?;
        return Ok(None);
    }
    match checked {
        Ok(submission) => {
            sessions.attach(&submission).await?;
            // The queue has accepted the task, so past the rate it waits and is not refused.
            while let Err(wait) = sessions.rate.take(&org) {
                tokio::time::sleep(wait).await;
            }
            Ok(Some(Submission { encoding: parsed.encoding, ..submission }.into()))
        }
        Err(cause) => refuse(sessions, &org, refused(&sender, &id, cause), parsed.encoding, seat).await.map(|()| None),
    }
}

/// A task that its log has accepted stands, whatever has become of its sender or its agent since. Its message may be
/// the one that drives it.
async fn check(
    sessions: &Sessions,
    sender: &Context,
    seat: Option<&Seat>,
    id: &TaskId,
    task: NewTask,
    is_redelivered: bool,
) -> Result<Submission, Problem> {
    let session = task.session_id.clone().unwrap_or_else(|| door::own_session(&sender.org, id));
    let prompt = is_redelivered.then(|| task.prompt.clone());
    let checked = async {
        let caller = &sessions.cleared(sender).await?;
        caller.require(Right::Run)?;
        let arrival = Arrival {
            caller,
            surface: Surface::Bus,
            seat,
            new_session: door::own_session,
            is_redelivered,
            is_repeat: false,
            briefing: None,
            agent_version: None,
        };
        sessions.check_task(arrival, id.clone(), task).await
    };
    match (checked.await, prompt) {
        (Err(refusal), Some(prompt)) if refusal.status < 500 => {
            let events = sessions.bus.read_log(&session, 0).await?.entries.into_iter().flat_map(|entry| entry.events);
            let mut accepted =
                events.filter_map(|event| if let Event::TaskAccepted(task) = event { Some(task) } else { None });
            let is_senders =
                |task: &Submission| (&task.requester.org, &task.requester.actor) == (&sender.org, &sender.actor);
            let is_redacted = |task: &Submission| {
                Some(Submission { prompt: prompt.clone(), request: None, ..task.clone() }.request_digest())
                    == task.request
            };
            accepted
                .find(|task| task.task_id == *id && (task.prompt == prompt || is_redacted(task)) && is_senders(task))
                .ok_or(refusal)
        }
        (checked, _) => checked,
    }
}

/// A client's task that no log has.
pub(crate) fn unlogged(sender: &Context, id: &TaskId) -> Task {
    let task = Task::queued(id.clone(), door::own_session(&sender.org, id), Timestamp::now());
    Task { requester: Some(sender.actor.clone()), visibility: Some(sender.ring()), ..task }
}

fn refused(sender: &Context, id: &TaskId, cause: Problem) -> Task {
    let task = unlogged(sender, id);
    Task { status: TaskStatus::Failed, error: Some(cause), ended_at: Some(task.created_at), ..task }
}

async fn refuse(
    sessions: &Sessions,
    org: &OrgId,
    task: Task,
    encoding: Encoding,
    seat: Option<&Seat>,
) -> Result<(), Problem> {
    sessions.store.of(org).save(Arc::new(Snapshot::unlogged(task.clone()))).await?;
    crate::measure::ended(&task);
    report::publish_result(sessions, org, &task, encoding, seat).await
}
