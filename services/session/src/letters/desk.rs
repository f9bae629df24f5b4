//! Reading, replaying and discarding dead letters.

use std::{collections::BTreeMap, sync::Arc};

use bus::{Delivery, Request};
use kit::outbox::Outgoing;
use schemas::{
    Code, Context, LetterId, OrgId, Page, Problem, ServiceName, SessionId, Timestamp,
    event::Submission,
    letters::{
        DeadLetter, DiscardDeadLetter, GetDeadLetter, LetterStatus, ListDeadLetters, ReplayDeadLetter, ReportUnsent,
    },
    receipts::RecordNote,
    session::{Wake, WakeReason},
    subject,
    task::Task,
};

use super::{Remedy, pending};
use crate::{
    Sessions, persist,
    store::Snapshot,
    turn::{is_set_aside, successor_of},
};

pub(crate) async fn list(
    sessions: Arc<Sessions>,
    request: Request<ListDeadLetters>,
) -> Result<Page<DeadLetter>, Problem> {
    sessions.store.of(&request.context.org).letters(&request.body).await
}

pub(crate) async fn get(sessions: Arc<Sessions>, request: Request<GetDeadLetter>) -> Result<DeadLetter, Problem> {
    find(&sessions, &request.context.org, &request.body.id).await
}

pub(crate) async fn report_unsent(
    sessions: Arc<Sessions>,
    request: Request<ReportUnsent>,
) -> Result<LetterStatus, Problem> {
    let (store, ReportUnsent { id, message, cause }) = (sessions.store.of(&request.context.org), request.body);
    if let Some(letter) = store.letter(&id).await? {
        return Ok(letter.status);
    }
    let letter = pending(id, format!("outbox.{}", request.caller), &message, &cause);
    store.file_letter(&letter, &Remedy::Resend).await?;
    Ok(letter.status)
}

pub(crate) async fn discard(
    sessions: Arc<Sessions>,
    request: Request<DiscardDeadLetter>,
) -> Result<DeadLetter, Problem> {
    let letter = find(&sessions, &request.context.org, &request.body.id).await?;
    sessions.guards.of(&request.context.org).await?.require_no_hold()?;
    let wake = release_session(&sessions, &request.context.org, &letter).await?;
    decide(&sessions, &request.context, DeadLetter { status: LetterStatus::Discarded, ..letter }, wake).await
}

/// For a letter that left its log untouched: the wake-up that ends its task there, and drives those behind it.
async fn release_session(sessions: &Sessions, org: &OrgId, letter: &DeadLetter) -> Result<Option<Wake>, Problem> {
    let store = sessions.store.of(org);
    let Some(Remedy::Redeliver(_) | Remedy::Release(_)) = store.remedy(&letter.id).await? else { return Ok(None) };
    let Some(id) = &letter.task_id else {
        // With a log that stays unreadable, each such wake-up would come back as one more letter.
        let is_resume = matches!(serde_json::from_str(&letter.message), Ok(WakeReason::Resume));
        let session = letter.session_id.clone().filter(|_| !is_resume);
        return Ok(session.map(|session_id| Wake { session_id, reason: WakeReason::Resume }));
    };
    // The letter is stored just before its task's row.
    let task = store.task(id).await?.ok_or_else(|| Problem::unavailable("the letter's task is still being stopped"))?;
    Ok(Some(Wake { reason: WakeReason::cancel(&task), session_id: task.session_id }))
}

pub(crate) async fn replay(sessions: Arc<Sessions>, request: Request<ReplayDeadLetter>) -> Result<DeadLetter, Problem> {
    let (context, id) = (&request.context, &request.body.id);
    let (store, letter) = (sessions.store.of(&context.org), find(&sessions, &context.org, id).await?);
    let (mut replay_task_id, mut next) = (letter.task_id.clone(), None);
    let remedy = store.remedy(id).await?;
    if let Some(Remedy::Succeed(first)) = &remedy {
        if first.parent.is_some() {
            return Err(Problem::invalid(
                "that is a subagent, whose parent was told that it failed; discard the letter",
            ));
        }
        // The letter is stored just before its task fails, and the two tasks must never both run.
        let task = store.task(&first.task_id).await?;
        match task.filter(|task| task.status.has_ended()) {
            None => return Err(Problem::unavailable("the letter's task is still being stopped")),
            Some(task) if is_set_aside(&task) => {}
            Some(task) => {
                let detail = format!("task {} ended by itself as {}; discard the letter", task.id, task.status);
                return Err(Problem::new(Code::AlreadyDecided, detail));
            }
        }
        replay_task_id = Some(successor_of(&first.task_id));
        next = Some(successor(first));
    }
    let mut reason = WakeReason::Replay { letter: id.clone() };
    if let (Some(Remedy::Release(status)), Some(task)) = (&remedy, &letter.task_id) {
        reason = WakeReason::Resume;
        // Before the decision, after which its driver has the newer word.
        if let Some(task) =
            store.task(task).await?.filter(|task| is_set_aside(task) && letter.status == LetterStatus::Pending)
        {
            store.overrule(&Task { status: *status, error: None, ..task }).await?;
        }
    }
    let wake = (!matches!(remedy, Some(Remedy::Resend))).then(|| Wake {
        // The letter says where its message goes, so any session will do for one that has none.
        session_id: letter.session_id.clone().unwrap_or_else(SessionId::generate),
        reason,
    });
    let replayed = DeadLetter { status: LetterStatus::Replayed, replay_task_id, ..letter };
    let letter = decide(&sessions, context, replayed, wake).await?;
    if let Some(next) = next {
        store.save(Arc::new(Snapshot::queued(&next))).await?;
    }
    Ok(letter)
}

/// The first decision stands, and is stored together with its receipt and its message.
async fn decide(
    sessions: &Sessions,
    context: &Context,
    letter: DeadLetter,
    wake: Option<Wake>,
) -> Result<DeadLetter, Problem> {
    let letter = DeadLetter { decided_by: Some(context.actor.clone()), ..letter };
    let mut facts = BTreeMap::from([("letter_id".to_owned(), letter.id.to_string())]);
    facts.extend(letter.task_id.as_ref().map(|id| ("task_id".to_owned(), id.to_string())));
    let topic = format!("dead_letter_{}", letter.status);
    let note = RecordNote { key: format!("{topic}:{}", letter.id), session_id: None, topic, facts };
    let mut messages = vec![Outgoing::Note { context: context.clone(), note }];
    messages.extend(wake.map(|wake| Outgoing::Wake { context: context.clone(), wake }));
    sessions.store.of(&context.org).decide_letter(&letter, &messages).await?;
    let stored = find(sessions, &context.org, &letter.id).await?;
    if stored.status != letter.status {
        return Err(Problem::new(Code::AlreadyDecided, format!("dead letter {} was {}", stored.id, stored.status)));
    }
    Ok(stored)
}

async fn find(sessions: &Sessions, org: &OrgId, id: &LetterId) -> Result<DeadLetter, Problem> {
    sessions.store.of(org).letter(id).await?.ok_or_else(|| Problem::not_found("dead letter", id))
}

fn successor(first: &Submission) -> Submission {
    Submission { task_id: successor_of(&first.task_id), created_at: Timestamp::now(), ..first.clone() }
}

/// The task that a replay starts, if it starts one.
pub(crate) async fn task_to_replay(
    sessions: &Sessions,
    org: &OrgId,
    id: &LetterId,
) -> Result<Option<Submission>, Problem> {
    Ok(match sessions.store.of(org).remedy(id).await? {
        Some(Remedy::Succeed(first)) => Some(successor(&first)),
        _ => None,
    })
}

/// Turns the replay of a whole message into one more delivery of that message, and leaves any other as it is.
pub(crate) async fn unwrap_replay(sessions: &Sessions, delivery: &mut Delivery) -> Result<(), Problem> {
    if delivery.subject == subject::inputs(ServiceName::Session)
        && let Ok((context, Wake { reason: WakeReason::Replay { letter }, .. })) =
            persist(|| sessions.bus.open::<Wake>(delivery, ServiceName::Session)).await
        && let Some(Remedy::Redeliver(kept)) = persist(|| sessions.store.of(&context.org).remedy(&letter)).await?
    {
        delivery.stand_for(kept);
    }
    Ok(())
}
