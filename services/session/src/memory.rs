//! Asking `memory` what a task should know, and telling it of the turns that have ended. No task waits long for it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use schemas::{
    Context, Endpoint, OrgId, Problem, SessionId,
    event::Submission,
    memory::{Memory, PastTurn, ReadMemories, Recollect, Recollection, RecordTurns, SearchQuery, TURN_BYTES},
    perimeter::Labels,
    task::TaskStatus,
    text::prefix,
};
use tokio::time::sleep;

use crate::{
    Sessions,
    turn::{Ended, Session, tasks_in},
};

const FACTS_IN_PROMPT: usize = 5;
const QUERY_BYTES: usize = 2000;
/// For how long a request is repeated, and how long it may take in all: enough for a restart, unless the last one failed.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(10));
const PATIENCE_IN_OUTAGE: (Duration, Duration) = (Duration::ZERO, Duration::from_secs(4));
const TELL_EVERY: Duration = Duration::from_millis(500);
const TOLD_AT_ONCE: usize = 200;

/// Whether the last request to `memory` failed.
pub(crate) type Outage = AtomicBool;

impl Sessions {
    async fn ask_memory<E: Endpoint>(&self, context: &Context, request: &E) -> Option<E::Reply> {
        let (patience, limit) = if self.memory_outage.load(Ordering::Relaxed) { PATIENCE_IN_OUTAGE } else { PATIENCE };
        let reply = self.ask_within(context, request, patience, limit).await;
        if let (false, Err(problem)) = (self.memory_outage.swap(reply.is_err(), Ordering::Relaxed), &reply) {
            tracing::warn!(%problem, "tasks go on without memory");
        }
        reply.ok()
    }

    /// There is none if memory has nothing for the task.
    pub(crate) async fn recollect(&self, context: &Context, task: &Submission, labels: Labels) -> Option<Recollection> {
        let query =
            SearchQuery { text: prefix(task.prompt.trim(), QUERY_BYTES).into(), limit: Some(FACTS_IN_PROMPT), labels };
        let given = self.ask_memory(context, &Recollect { agent: task.agent.clone(), query }).await;
        let (memories, is_missing) = (given.iter().flatten(), given.is_none());
        (is_missing || memories.clone().next().is_some()).then(|| Recollection {
            task_id: task.task_id.clone(),
            memories: memories.clone().map(|memory| memory.id.clone()).collect(),
            labels: memories.flat_map(|memory| &memory.labels).cloned().collect(),
            is_missing,
        })
    }

    /// They are read for each model call, so one that is forgotten meanwhile goes at once.
    pub(crate) async fn read_memories(&self, context: &Context, given: &Recollection) -> Option<Vec<Memory>> {
        if given.is_missing {
            return None;
        }
        let mut memories = self.ask_memory(context, &ReadMemories { ids: given.memories.clone() }).await?;
        memories.retain(|memory| memory.labels.is_subset(&given.labels));
        Some(memories)
    }

    /// Returns whether there may be more to tell.
    async fn tell_some(&self) -> Result<bool, Problem> {
        if let Some((org, turns)) = self.store.untold_turns(TOLD_AT_ONCE).await? {
            let (is_full, request) = (turns.len() == TOLD_AT_ONCE, RecordTurns { turns, observe: true });
            self.bus.call(&Context::system(org.clone()), &request, Duration::ZERO).await?;
            self.store.of(&org).strike_told(&request.turns).await?;
            return Ok(is_full || self.store.untold_turns(1).await?.is_some_and(|(next, _)| next != org));
        }
        let Some((org, id)) = self.store.untold_session().await? else { return Ok(false) };
        let turns = match self.turns_in(&org, &id).await {
            Err(unreadable) if !unreadable.is_transient() => {
                tracing::warn!(session = %id, problem = %unreadable, "an old session cannot be made searchable");
                Vec::new()
            }
            turns => turns?,
        };
        for turns in turns.chunks(TOLD_AT_ONCE) {
            self.bus
                .call(
                    &Context::system(org.clone()),
                    &RecordTurns { turns: turns.into(), observe: false },
                    Duration::ZERO,
                )
                .await?;
        }
        self.store.of(&org).strike_told_session(&id).await.map(|()| true)
    }

    async fn turns_in(&self, org: &OrgId, id: &SessionId) -> Result<Vec<PastTurn>, Problem> {
        let log = self.bus.read_log(id, 0).await?.entries;
        let session = Session::of_log(id.clone(), org.clone(), &log);
        Ok(tasks_in(&log).iter().filter_map(|task| past_turn(&session, session.ended(task)?)).collect())
    }
}

/// There is none for a task that was not answered, or for a subagent's, a schedule's or an evaluation's.
pub(crate) fn past_turn(session: &Session, Ended { task, submission, .. }: &Ended) -> Option<PastTurn> {
    let sent = submission
        .as_ref()
        .filter(|sent| sent.parent.is_none() && sent.briefing.is_none() && task.status == TaskStatus::Completed)?;
    Some(PastTurn {
        session_id: task.session_id.clone(),
        task_id: task.id.clone(),
        requester: sent.requester.actor.clone(),
        visibility: session.summary().home.visibility.clone().unwrap_or_default(),
        workspace: sent.requester.workspace.clone(),
        agent: sent.agent.clone(),
        model: sent.model.clone().or_else(|| sent.charter.as_ref()?.definition.model.clone()),
        prompt: prefix(&sent.prompt, TURN_BYTES).into(),
        answer: prefix(task.output.as_ref()?, TURN_BYTES).into(),
        tainted: session.exposure().untrusted,
        labels: task.labels.clone(),
        ended_at: task.ended_at?,
    })
}

/// Every replica runs one. A turn that two of them tell is recorded once.
pub(crate) async fn tell_of_turns(sessions: Arc<Sessions>) {
    loop {
        match sessions.tell_some().await {
            Ok(true) => continue,
            Err(problem) if !problem.is_transient() => tracing::warn!(%problem, "turns wait to be made searchable"),
            _ => {}
        }
        sleep(TELL_EVERY).await;
    }
}
