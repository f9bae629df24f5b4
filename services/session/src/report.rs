//! Telling the world what a log says: its rows, its timer, its notices and its results. All safe to repeat.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bus::MAX_INLINE_BYTES;
use kit::fail_point::fail_point;
use schemas::{
    ActorId, Audience, Context, OrgId, Problem, TaskId,
    call::ToolCall,
    delegation::{ChildNews, TaskRef},
    permissions::Withdraw,
    seat::Seat,
    subject,
    task::{Encoding, Task},
    text,
    tools::CancelCalls,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Sessions, memory, persist,
    store::{Checkpoint, Snapshot},
    subagents,
    turn::{self, Ended, Session},
};

/// A stopped task is shown as stopped once its approvals are gone, or after this long if `permissions` is down.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Report {
    org: OrgId,
    snapshot: Snapshot,
    ended: Vec<Arc<Ended>>,
    news: Option<(TaskRef, ChildNews)>,
    withdrawn: CancellationToken,
}

impl Report {
    pub(crate) fn of(session: &Session, tasks: &BTreeSet<TaskId>) -> Self {
        let ended: Vec<_> = tasks.iter().filter_map(|task| session.ended(task)).cloned().collect();
        let mut snapshot = Snapshot::of(session, tasks);
        snapshot.turns.extend(ended.iter().filter_map(|ended| memory::past_turn(session, ended)));
        Self {
            org: session.org().clone(),
            snapshot,
            ended,
            news: session.news_for_parent(),
            withdrawn: CancellationToken::new(),
        }
    }

    pub(crate) fn with(mut self, checkpoint: Option<Checkpoint>) -> Self {
        self.snapshot.checkpoint = checkpoint;
        self
    }

    /// Stops the calls that ended tasks left open, and takes back their leave.
    pub(crate) fn withdrawal(
        &self,
        sessions: &Arc<Sessions>,
    ) -> Option<impl Future<Output = Result<(), Problem>> + use<>> {
        let calls: Vec<_> =
            self.ended.iter().flat_map(|ended| &ended.abandoned).map(|call| ToolCall::clone(call)).collect();
        let done = self.withdrawn.clone().drop_guard();
        if calls.is_empty() {
            return None;
        }
        let (sessions, context) = (sessions.clone(), Context::system(self.org.clone()));
        Some(async move {
            let stop = CancelCalls { calls: calls.iter().map(|call| call.id.clone()).collect() };
            sessions.bus.announce(subject::CANCEL_CALLS, &stop).await;
            sessions.ask(&context, &Withdraw { calls }).await?;
            // Again, for a call that was admitted in between.
            sessions.bus.announce(subject::CANCEL_CALLS, &stop).await;
            drop(done);
            Ok(())
        })
    }

    /// Rows come first, so that whoever hears of a change can also read it.
    pub(crate) async fn send(mut self, sessions: Arc<Sessions>) -> Result<(), Problem> {
        for ended in &self.ended {
            subagents::cancel_orphans(&sessions, &self.org, ended).await?;
        }
        let _ = tokio::time::timeout(WITHDRAWAL_PATIENCE, self.withdrawn.cancelled()).await;
        if !sessions.restores.is_empty() {
            Box::pin(sessions.show_holds(&self.org, &mut self.snapshot)).await?;
        }
        let (store, snapshot) = (sessions.store.of(&self.org), Arc::new(self.snapshot));
        persist(|| store.save(snapshot.clone())).await?;
        for task in snapshot.tasks.iter().filter(|task| task.status.is_at_rest()) {
            sessions.bus.announce(subject::notice(&self.org, &task.id), task).await;
        }
        for ended in &self.ended {
            let seat = ended.submission.as_ref().and_then(|task| task.seat.as_deref());
            publish_result(&sessions, &self.org, &ended.task, ended.encoding, seat).await?;
        }
        if let Some(news) = self.news {
            subagents::tell_parent(&sessions, &self.org, news).await?;
        }
        Ok(())
    }
}

/// However a task ends, it passes here, so this is also where a subagent's parent is told.
pub(crate) async fn publish_result(
    sessions: &Sessions,
    org: &OrgId,
    task: &Task,
    encoding: Encoding,
    seat: Option<&Seat>,
) -> Result<(), Problem> {
    // Whoever has the host's login reads all of its stream, so no one else's task goes there.
    let is_sent_by_it = task.requester == Some(ActorId::service_account());
    let is_hosts =
        *org == OrgId::default() && (is_sent_by_it || task.visibility.as_ref().is_none_or(Audience::is_built_in));
    if let Some(subject) =
        seat.map(|seat| seat.result(&task.id)).or_else(|| is_hosts.then(|| subject::result(org, &task.id)))
    {
        let payload = encode_result(task, encoding)?;
        fail_point("session.before_result");
        persist(|| sessions.bus.record_once(subject.clone(), content_type(encoding), payload.clone())).await?;
        fail_point("session.after_result");
    }
    if let Some(news) = turn::last_news(task) {
        subagents::tell_parent(sessions, org, news).await?;
    }
    Ok(())
}

pub(crate) fn content_type(encoding: Encoding) -> &'static str {
    match encoding {
        Encoding::Json => "application/json",
        Encoding::MessagePack => "application/msgpack",
    }
}

/// A stock client reads one message, so an output that is too long for one is cut and marked.
pub(crate) fn encode_result(task: &Task, encoding: Encoding) -> Result<Vec<u8>, Problem> {
    let payload = match encoding {
        Encoding::Json => serde_json::to_vec(task).map_err(Problem::internal)?,
        Encoding::MessagePack => rmp_serde::to_vec_named(task).map_err(Problem::internal)?,
    };
    match task.output.as_deref().filter(|output| payload.len() > MAX_INLINE_BYTES && !output.is_empty()) {
        None => Ok(payload),
        Some(output) => {
            let keep = output.len() * MAX_INLINE_BYTES / payload.len();
            let output = Some(text::prefix(output, keep.saturating_sub(1024)).into());
            encode_result(&Task { output, output_cut: true, ..task.clone() }, encoding)
        }
    }
}

#[cfg(test)]
mod tests {
    use schemas::{SessionId, Timestamp};

    use super::*;

    #[test]
    fn a_long_output_is_cut_to_one_message_and_marked() {
        for output in ["€".repeat(1 << 20), "\u{1}".repeat(1 << 18) + &"a".repeat(1 << 20)] {
            let queued = Task::queued(TaskId::generate(), SessionId::generate(), Timestamp::default());
            let payload = encode_result(&Task { output: Some(output.clone()), ..queued }, Encoding::Json).unwrap();
            let result: Task = serde_json::from_slice(&payload).unwrap();
            assert!((MAX_INLINE_BYTES / 2..=MAX_INLINE_BYTES).contains(&payload.len()));
            assert!(result.output_cut && output.starts_with(&result.output.unwrap()));
        }
    }
}
