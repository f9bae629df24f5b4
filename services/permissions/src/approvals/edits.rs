//! A person's edit of a held call. It closes that call's request for good, and makes a new call with a request of its own.

use std::{collections::BTreeMap, time::Duration};

use schemas::{
    ApprovalId, Context, Digest, Problem, Timestamp,
    permissions::{ApprovalStatus, Choice, Edit, ResolveApproval},
    receipts::RecordNote,
};
use serde_json::Value;

use super::{announce, conclude, id_of, is_decided_by, set_timer, take_up, too_late};
use crate::{
    grants,
    policy::{Amendment, Assessment},
    store::{Case, Content, Store},
};

/// An edit that its tool has accepted.
pub(crate) struct Checked {
    pub(crate) assessment: Assessment,
    pub(crate) policy: Digest,
    pub(crate) content: Content,
}

/// The arguments that a decision still has to have checked: none if it changes nothing, or has been stored already.
pub(crate) async fn proposed<'a>(
    store: &Store<'_>,
    request: &'a ResolveApproval,
) -> Result<Option<&'a Value>, Problem> {
    let Some(arguments) = &request.arguments else { return Ok(None) };
    if request.decision == Choice::Deny {
        return Err(Problem::invalid("`arguments` goes only with a decision that allows the call"));
    }
    let case = store.known_case(&request.id).await?;
    let is_repeat = is_decided_by(&case, request);
    Ok((!is_repeat && store.content(&request.id).await?.arguments != *arguments).then_some(arguments))
}

pub(crate) async fn editable(store: &Store<'_>, id: &ApprovalId, now: Timestamp) -> Result<Case, Problem> {
    let case = store.known_case(id).await?;
    case.question.require_pending(now).map_err(|status| too_late(id, status))?;
    Ok(case)
}

/// Stores both requests, with the grant, the note and the session's wake-up. The new call needs no wake-up of its own:
/// the session learns of it by asking for the old one.
pub(crate) async fn store(
    store: &Store<'_>,
    context: &Context,
    request: &ResolveApproval,
    Checked { assessment, policy, content }: Checked,
    now: Timestamp,
    lifetime: Duration,
) -> Result<(), Problem> {
    let id = &request.id;
    let Some((mut change, mut case)) = take_up(store, request).await? else { return Ok(()) };
    case.question.require_standing(context, request.decision, true)?;
    let call_id = case.call_id.after_edit();
    let Amendment { question, leave } = (case.question)
        .amend(id_of(store.org(), &call_id), &assessment, request.decision, &context.actor, now, lifetime)
        .map_err(|status| too_late(id, status))?;
    let is_raised = question.status == ApprovalStatus::Pending;
    let raise = is_raised.then(|| format!("An edit raised the tier from {}. ", case.question.tier));
    let mut replacement = Case {
        question,
        call_id,
        reason: raise.unwrap_or_default() + &assessment.ruling.reason,
        policy,
        content_bytes: content.bytes(),
        created_at: now,
        timers: 0,
        ..case.clone()
    };
    change.add_case(&replacement, &content).await?;
    if is_raised {
        set_timer(&mut change, &mut replacement).await?;
    } else {
        change.update_case(&replacement).await?;
    }
    if let Some(leave) = leave {
        grants::give(&mut change, context, &leave, &replacement.question.id).await?;
    }
    announce(&mut change, &replacement, now).await?;
    change.note(context, note(&case, &replacement, context), now).await?;
    conclude(change, case, request, now).await
}

/// What took this call's place, if a person has edited it.
pub(crate) async fn of(store: &Store<'_>, case: &Case) -> Result<Option<Edit>, Problem> {
    let (ApprovalStatus::Edited, Some(editor)) = (case.question.status, &case.question.decided_by) else {
        return Ok(None);
    };
    let replacement = case.call_id.after_edit();
    let arguments = store.content(&id_of(store.org(), &replacement)).await?.arguments;
    Ok(Some(Edit { replacement, arguments, edited_by: editor.clone() }))
}

fn note(case: &Case, replacement: &Case, context: &Context) -> RecordNote {
    let facts = BTreeMap::from([
        ("task_id".into(), case.task_id.to_string()),
        ("call".into(), case.call_id.to_string()),
        ("replacement".into(), replacement.call_id.to_string()),
        ("approval".into(), replacement.question.id.to_string()),
        ("tier".into(), replacement.question.tier.to_string()),
        ("edited_by".into(), context.actor.to_string()),
    ]);
    let (key, session_id) = (format!("call_edited:{}", case.call_id), Some(case.question.session_id.clone()));
    RecordNote { key, session_id, topic: "call_edited".into(), facts }
}
