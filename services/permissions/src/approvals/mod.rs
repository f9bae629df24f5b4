//! The life of a request for a person's leave. Each step is one transaction with the messages that must follow it.

pub(crate) mod edits;
#[cfg(test)]
mod tests;

use std::time::Duration;

use kit::outbox::Outgoing;
use schemas::{
    ApprovalId, CallId, Code, Context, Digest, OrgId, Page, Problem, Timestamp,
    catalogue::events::{DECIDED, REQUESTED},
    permissions::{Approval, ApprovalStatus, ListApprovals, ResolveApproval},
    receipts::RecordNote,
    session::{Wake, WakeReason},
    subject,
};
use serde_json::json;

use crate::{
    grants,
    policy::Question,
    store::{Case, Change, Content, Store},
};

/// A page ends early once it holds this much content. Arguments are never abridged: a person approves what they read.
const PAGE_BYTES: usize = 4 << 20;

pub(crate) fn id_of(org: &OrgId, call: &CallId) -> ApprovalId {
    ApprovalId::derive(&[org.as_str(), call.as_str()])
}

/// Stores a request with the timer for its expiry. Returns the request that stands, which is an earlier one if this
/// is a repeat, or nothing if the call has been withdrawn.
pub(crate) async fn open(store: &Store<'_>, mut case: Case, content: &Content) -> Result<Option<Case>, Problem> {
    let mut change = store.change().await?;
    if let Some(earlier) = change.case(&case.question.id).await? {
        return Ok(Some(earlier));
    }
    if change.is_withdrawn(&case.call_id).await? {
        return Ok(None);
    }
    change.add_case(&case, content).await?;
    set_timer(&mut change, &mut case).await?;
    announce(&mut change, &case, case.created_at).await?;
    change.commit().await?;
    Ok(Some(case))
}

/// Reads a call's request for the gate. An expiry is stored before anyone acts on it, so it cannot cross with a
/// person's decision. A request that is still pending has its timer set again, since a replica whose clock runs
/// ahead may have spent it.
pub(crate) async fn revisit(store: &Store<'_>, call: &CallId, now: Timestamp) -> Result<Option<Case>, Problem> {
    let id = id_of(store.org(), call);
    let seen = store.case(&id).await?;
    if seen.as_ref().is_none_or(|case| case.question.status != ApprovalStatus::Pending) {
        return Ok(seen);
    }
    let mut change = store.change().await?;
    let Some(mut case) = change.case(&id).await? else { return Ok(None) };
    if case.question.status_at(now) == ApprovalStatus::Pending {
        set_timer(&mut change, &mut case).await?;
    } else {
        close(&mut change, &mut case, ApprovalStatus::Expired, now).await?;
    }
    change.commit().await?;
    Ok(Some(case))
}

/// Notes that the ledger holds the call's final decision. If no one has answered, the request ends as `unanswered`.
pub(crate) async fn settle(
    store: &Store<'_>,
    id: &ApprovalId,
    unanswered: ApprovalStatus,
    now: Timestamp,
) -> Result<(), Problem> {
    let mut change = store.change().await?;
    if let Some(mut case) = change.case(id).await? {
        case.settled = true;
        close(&mut change, &mut case, unanswered, now).await?;
    }
    change.commit().await
}

/// Ends these calls' requests, and keeps any that is on its way from being stored. Returns those that it found.
pub(crate) async fn withdraw(store: &Store<'_>, calls: &[CallId], now: Timestamp) -> Result<Vec<Case>, Problem> {
    let (mut change, mut found) = (store.change().await?, Vec::new());
    for call in calls {
        match change.case(&id_of(store.org(), call)).await? {
            Some(mut case) => {
                close(&mut change, &mut case, ApprovalStatus::Withdrawn, now).await?;
                found.push(case);
            }
            None => change.mark_withdrawn(call, now).await?,
        }
    }
    change.commit().await?;
    Ok(found)
}

pub(crate) async fn erase(store: &Store<'_>, calls: &[CallId]) -> Result<(), Problem> {
    let mut change = store.change().await?;
    for call in calls {
        change.erase_content(&id_of(store.org(), call)).await?;
    }
    change.commit().await
}

/// Stores a person's decision with its grant and the session's wake-up. The call's receipt is written when the
/// session asks again.
pub(crate) async fn resolve(
    store: &Store<'_>,
    context: &Context,
    request: &ResolveApproval,
    now: Timestamp,
) -> Result<(), Problem> {
    let id = &request.id;
    let Some((mut change, mut case)) = take_up(store, request).await? else { return Ok(()) };
    case.question.require_standing(context, request.decision, false)?;
    let earlier = case.question.approved_by.len();
    let leave = case.question.answer(request.decision, &context.actor, now).map_err(|status| too_late(id, status))?;
    if case.question.status == ApprovalStatus::Pending {
        if case.question.approved_by.len() > earlier {
            change.update_case(&case).await?;
            change.note(context, note_of_vote(&case, context), now).await?;
        }
        return change.commit().await;
    }
    if let Some(leave) = leave {
        grants::give(&mut change, context, &leave, id).await?;
    }
    conclude(change, case, request, now).await
}

/// The last approval is on the call's own receipt, with the others.
fn note_of_vote(case: &Case, context: &Context) -> RecordNote {
    let Question { id, session_id, .. } = &case.question;
    let facts = [("approval".into(), id.to_string()), ("task_id".into(), case.task_id.to_string())].into();
    let key = format!("approval_given:{id}:{}", context.actor);
    RecordNote { key, session_id: Some(session_id.clone()), topic: "approval_given".into(), facts }
}

/// Begins a decision's transaction, unless the request is the repeat of one that was stored.
async fn take_up<'a>(store: &Store<'a>, request: &ResolveApproval) -> Result<Option<(Change<'a>, Case)>, Problem> {
    let mut change = store.change().await?;
    let case = change.case(&request.id).await?.ok_or_else(|| Problem::not_found("approval", &request.id))?;
    Ok((!is_decided_by(&case, request)).then_some((change, case)))
}

fn is_decided_by(case: &Case, request: &ResolveApproval) -> bool {
    case.ticket == Some(Digest::of(&request.ticket)) && case.question.decision == Some(request.decision)
}

async fn conclude(
    mut change: Change<'_>,
    mut case: Case,
    request: &ResolveApproval,
    now: Timestamp,
) -> Result<(), Problem> {
    case.ticket = Some(Digest::of(&request.ticket));
    change.update_case(&case).await?;
    announce(&mut change, &case, now).await?;
    change.unsend(&timer_name(&case)).await?;
    let wake = wake(change.org(), &case);
    change.send_at(&format!("wake:{}", request.id), now, &wake).await?;
    change.commit().await
}

pub(crate) async fn get(store: &Store<'_>, id: &ApprovalId, now: Timestamp) -> Result<Approval, Problem> {
    let case = store.known_case(id).await?;
    show(store, case, now).await
}

pub(crate) async fn list(store: &Store<'_>, filter: &ListApprovals, now: Timestamp) -> Result<Page<Approval>, Problem> {
    let cases =
        Page::newest_first(store.cases(filter, now).await?, |case| (case.created_at, case.question.id.as_str()));
    let (mut items, mut bytes) = (Vec::<Approval>::new(), 0);
    for case in cases.items {
        bytes += case.content_bytes;
        if let Some(last) = items.last().filter(|_| bytes > PAGE_BYTES) {
            let next = Some(format!("{}.{}", last.created_at.millis(), last.id));
            return Ok(Page { items, next });
        }
        items.push(show(store, case, now).await?);
    }
    Ok(Page { items, next: cases.next })
}

async fn show(store: &Store<'_>, case: Case, now: Timestamp) -> Result<Approval, Problem> {
    let question = case.question;
    let Content { arguments, summary, diff } = store.content(&question.id).await?;
    Ok(Approval {
        status: question.status_at(now),
        replaces: case.call_id.before_edit().map(|call| id_of(store.org(), &call)),
        replaced_by: (question.status == ApprovalStatus::Edited)
            .then(|| id_of(store.org(), &case.call_id.after_edit())),
        id: question.id,
        session_id: question.session_id,
        task_id: case.task_id,
        call_id: case.call_id,
        root: case.root,
        tool: question.tool,
        arguments,
        tier: question.tier,
        reason: case.reason,
        summary,
        diff,
        requester: question.requester,
        routing: question.routing,
        approved_by: question.approved_by,
        decision: question.decision,
        decided_by: question.decided_by,
        created_at: case.created_at,
        expires_at: question.expires_at,
    })
}

fn too_late(id: &ApprovalId, status: ApprovalStatus) -> Problem {
    let detail = match status {
        ApprovalStatus::Expired => format!("approval {id} has expired, and its call will not run"),
        ApprovalStatus::Withdrawn => format!("approval {id} was withdrawn when its task ended"),
        decided => format!("approval {id} was {decided} already"),
    };
    Problem::new(Code::AlreadyDecided, detail)
}

/// Saves the case, and ends it with `status` if no one has answered it. Its timer stays while its task lives, so the
/// session is woken even if it never hears of this.
async fn close(
    change: &mut Change<'_>,
    case: &mut Case,
    status: ApprovalStatus,
    now: Timestamp,
) -> Result<(), Problem> {
    if case.question.status == ApprovalStatus::Pending {
        // One that has been read as expired stays so.
        case.question.status = if now < case.question.expires_at { status } else { ApprovalStatus::Expired };
        announce(change, case, now).await?;
    }
    if status == ApprovalStatus::Withdrawn {
        change.unsend(&timer_name(case)).await?;
    }
    change.update_case(case).await
}

async fn set_timer(change: &mut Change<'_>, case: &mut Case) -> Result<(), Problem> {
    // Each setting is a millisecond later than the last, or the bus would drop it as a duplicate.
    let due_at = case.question.expires_at + Duration::from_millis(case.timers);
    case.timers += 1;
    let wake = wake(change.org(), case);
    change.send_at(&timer_name(case), due_at, &wake).await?;
    change.update_case(case).await
}

fn timer_name(case: &Case) -> String {
    format!("expiry:{}", case.question.id)
}

fn wake(org: &OrgId, case: &Case) -> Outgoing {
    let reason = WakeReason::Call { call_id: case.call_id.clone() };
    Outgoing::Wake {
        context: Context::new(org.clone(), case.question.requester.clone()),
        wake: Wake { session_id: case.question.session_id.clone(), reason },
    }
}

/// Carries no content, so that it always fits in a message and no copy of an argument lingers in a stream.
async fn announce(change: &mut Change<'_>, case: &Case, now: Timestamp) -> Result<(), Problem> {
    let question = &case.question;
    let (kind, order) =
        if question.status == ApprovalStatus::Pending { (REQUESTED.name, 1) } else { (DECIDED.name, 2) };
    let mut body = json!({
        "format": schemas::FORMAT,
        "type": kind,
        "org": change.org(),
        "id": question.id,
        "session_id": question.session_id,
        "task_id": case.task_id,
        "call_id": case.call_id,
        "tool": question.tool,
        "tier": question.tier,
        "requester": question.requester,
        "status": question.status,
        "decision": question.decision,
        "decided_by": question.decided_by,
        "expires_at": question.expires_at,
    });
    // The outbox sends by time and then by name, so a request goes out before its decision.
    let (name, due_at) = (format!("announce:{}:{order}", question.id), now.max(case.created_at));
    if let Some(root) = &case.root {
        body["root"] = json!(root);
        let record = Outgoing::Record { subject: subject::approvals(&root.session_id), body: body.clone() };
        change.send_at(&format!("{name}:root"), due_at, &record).await?;
    }
    change.send_at(&name, due_at, &Outgoing::Record { subject: subject::approvals(&question.session_id), body }).await
}
