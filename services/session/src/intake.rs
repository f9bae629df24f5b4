//! Taking messages off the queues and handing each to its session's driver.

use std::{sync::Arc, time::Duration};

use bus::Delivery;
use futures::{
    StreamExt,
    stream::{self, FuturesUnordered},
};
use schemas::{
    Code, OrgId, Problem, ServiceName, SessionId, TaskId,
    event::Submission,
    seat::Seat,
    session::{Wake, WakeReason},
};
use tokio::sync::oneshot;

use crate::{
    Sessions, client_tasks,
    drivers::{self, Parcel},
    errands,
    letters::{self, Strikes},
    persist,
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
        "tasks" | "seat" => {
            header.and_then(|id| id.parse().ok()).or_else(|| Some(client_tasks::unnamed_task(org, delivery)))
        }
        _ => None,
    }
}

/// `None` for a message that has been answered here and that no session needs to see.
async fn read(sessions: &Sessions, delivery: &Delivery) -> Result<Option<Addressed>, Problem> {
    let forged = || Problem::new(Code::Forbidden, format!("no one may queue that on {}", delivery.subject));
    match delivery.subject.split_once('.').ok_or_else(forged)? {
        ("tasks", org) => client_tasks::read(sessions, org.parse().map_err(|_| forged())?, None, delivery).await,
        ("seat", _) => {
            let seat = Seat::of_task(&delivery.subject).ok_or_else(forged)?;
            client_tasks::read(sessions, seat.org.clone(), Some(&seat), delivery).await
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
