//! Tasks that clients publish on the bus. No door has checked them, so they are checked, or refused, as they are read.

use std::sync::Arc;

use bus::{Delivery, trace::Parent};
use schemas::{
    ActorId, Code, Context, Digest, OrgId, Problem, TaskId, Timestamp,
    access::Right,
    event::{Event, Submission},
    seat::Seat,
    subject,
    task::{Encoding, NewTask, Surface, Task, TaskStatus},
};

use crate::{Sessions, arrival::Arrival, bus_task, door, intake::Addressed, report, store::Snapshot};

/// What the id of a client's task is bound to if it is set aside unread, so that only the same bytes can take it up.
pub(crate) fn unread_digest(delivery: &Delivery) -> Digest {
    Digest::of_json(&("unread", Digest::of(delivery.payload())))
}

pub(crate) fn unnamed_task(org: &OrgId, delivery: &Delivery) -> TaskId {
    TaskId::derive(&[org.as_str(), &delivery.id])
}

/// `None` for a task that has been refused.
pub(crate) async fn read(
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
