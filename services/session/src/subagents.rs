//! The messages between a task and its subagents, and the reading of their tree. Every message is safe to repeat.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bus::Request;
use futures::future::try_join_all;
use kit::fail_point::fail_point;
use schemas::{
    CallId, Code, Context, OrgId, Problem, ServiceName, SessionId, Timestamp,
    delegation::{ChildNews, ChildState, TaskRef},
    event::Submission,
    receipts::RecordNote,
    session::{Wake, WakeReason},
    subject,
    task::{DEFAULT_AGENT, Task, TaskStatus},
    tree::{Branch, GetBranches},
};

use crate::{
    Sessions, persist,
    store::Snapshot,
    turn::{Ended, Outcome},
};

/// Queues a call's subagents, for any replica to take. `context` is beneath the parent's span, so they join its trace.
pub(crate) async fn dispatch(
    sessions: Arc<Sessions>,
    context: Context,
    call_id: CallId,
    children: Vec<Submission>,
) -> Result<Outcome, Problem> {
    let (sessions, context) = (&sessions, &context);
    fail_point("session.before_children");
    let start = async |child: Submission| {
        let mut child = Submission { requester: context.clone(), ..child };
        if child.charter.is_none() && child.agent != DEFAULT_AGENT {
            let find = || async { sessions.charter(&sessions.cleared(context).await?, &child.agent).await };
            match persist(find).await {
                Ok(charter) => child.charter = charter,
                Err(unknown) => return turn_away(sessions, &context.org, child, unknown).await,
            }
        }
        if let Some(note) = note_of_start(&call_id, &child) {
            sessions.ask(context, &note).await?;
        }
        let name = format!("intake:{}", child.task_id);
        let enqueue = || sessions.bus.enqueue(subject::intake(&context.org), &name, context, &child);
        match bus::retry(Duration::MAX, enqueue).await {
            // The parent has a place in that queue itself, so it could wait for ever.
            Err(full) if full.code == Code::Overloaded => return turn_away(sessions, &context.org, child, full).await,
            queued => queued?,
        }
        fail_point("session.after_child");
        let (store, row) = (sessions.store.of(&context.org), Arc::new(Snapshot::queued(&child)));
        persist(|| store.save(row.clone())).await
    };
    try_join_all(children.into_iter().map(start)).await?;
    Ok(Outcome::Dispatched)
}

/// Fails a subagent that found no room, or no agent. It is cancelled too, in case a dispatch before a crash did queue it.
async fn turn_away(sessions: &Sessions, org: &OrgId, child: Submission, cause: Problem) -> Result<(), Problem> {
    let Some(parent) = &child.parent else { return Err(cause) };
    let text = format!("{}: {}", cause.code, cause.detail);
    let (spent, labels, suspicion) = Default::default();
    let state = ChildState::Ended { status: TaskStatus::Failed, text, spent, labels, suspicion };
    tell_parent(sessions, org, (parent.task.clone(), ChildNews { child_id: child.task_id.clone(), state })).await?;
    cancel(sessions, org, Task { created_at: Timestamp::now(), ..child.as_queued() }).await
}

/// Leads from the parent's chain to the subagent's.
fn note_of_start(call_id: &CallId, child: &Submission) -> Option<RecordNote> {
    let parent = child.parent.as_ref()?;
    let facts = [
        ("call", call_id.to_string()),
        ("child_session", child.session_id.to_string()),
        ("model_calls", parent.terms.share.model_calls.to_string()),
        ("tokens", parent.terms.share.tokens.to_string()),
        ("work_ms", parent.terms.share.work_ms.to_string()),
        ("tools", parent.terms.tools.len().to_string()),
    ];
    Some(note("subagent_started", &parent.task, child.task_id.as_str(), facts))
}

fn note<const N: usize>(topic: &str, parent: &TaskRef, child: &str, facts: [(&str, String); N]) -> RecordNote {
    let about = [("task_id", parent.task_id.to_string()), ("child", child.into())];
    let facts = BTreeMap::from_iter(about.into_iter().chain(facts).map(|(name, value)| (name.into(), value)));
    RecordNote {
        key: format!("{topic}:{child}"),
        session_id: Some(parent.session_id.clone()),
        topic: topic.into(),
        facts,
    }
}

/// The news is queued for the parent's session when this returns.
pub(crate) async fn tell_parent(
    sessions: &Sessions,
    org: &OrgId,
    (parent, news): (TaskRef, ChildNews),
) -> Result<(), Problem> {
    let (context, child) = (Context::system(org.clone()), &news.child_id);
    let name = match &news.state {
        ChildState::Unfinished { revision, .. } => format!("child:{org}:{child}:{revision}"),
        ChildState::Ended { status, .. } => {
            let facts = [("status", status.to_string())];
            sessions.ask(&context, &note("subagent_ended", &parent, child.as_str(), facts)).await?;
            format!("child:{org}:{child}:ended")
        }
    };
    fail_point("session.before_child_news");
    wake(sessions, &context, &name, parent.session_id, WakeReason::Child(news)).await?;
    fail_point("session.after_child_news");
    Ok(())
}

/// Each of them cancels its own in turn, so the whole subtree ends.
pub(crate) async fn cancel_orphans(sessions: &Sessions, org: &OrgId, ended: &Ended) -> Result<(), Problem> {
    let task = &ended.task;
    for child in ended.orphans(org) {
        let parent = TaskRef { task_id: task.id.clone(), session_id: task.session_id.clone() };
        let child = Task::queued(child.task_id, child.session_id, task.ended_at.unwrap_or_else(Timestamp::now));
        cancel(sessions, org, Task { parent: Some(parent), visibility: task.visibility.clone(), ..child }).await?;
        fail_point("session.after_child_cancel");
    }
    Ok(())
}

async fn cancel(sessions: &Sessions, org: &OrgId, child: Task) -> Result<(), Problem> {
    let (name, reason) = (format!("cancel:{org}:{}", child.id), WakeReason::cancel(&child));
    wake(sessions, &Context::system(org.clone()), &name, child.session_id, reason).await
}

async fn wake(
    sessions: &Sessions,
    context: &Context,
    name: &str,
    session_id: SessionId,
    reason: WakeReason,
) -> Result<(), Problem> {
    let wake = Wake { session_id, reason };
    persist(|| sessions.bus.enqueue(subject::inputs(ServiceName::Session), name, context, &wake)).await
}

/// The shares bound a tree's size: each task in it takes at least one of its root's model calls.
pub(crate) async fn get_branches(
    sessions: Arc<Sessions>,
    request: Request<GetBranches>,
) -> Result<Vec<Branch>, Problem> {
    let store = sessions.store.seen_by(&request.context);
    let (mut branches, mut unread) = (Vec::new(), vec![(request.body.id, 0)]);
    while let Some((id, depth)) = unread.pop() {
        match store.titled_task(&id).await {
            Ok((task, title)) => {
                unread.extend(task.children.iter().rev().map(|child| (child.clone(), depth + 1)));
                branches.push(Branch::of(task, title, depth));
            }
            // A subagent's row may trail its parent's.
            Err(unlisted) if unlisted.code == Code::NotFound && depth > 0 => {}
            Err(problem) => return Err(problem),
        }
    }
    Ok(branches)
}
