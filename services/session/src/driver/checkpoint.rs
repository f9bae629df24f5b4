//! Checkpoints, which spare a driver all but the end of its log.
//!
//! One is a session's state less its [`Past`]. It is stored beside the log, in the transaction that reports an ended
//! task and together with the rows of the tasks that it forgets. It is only a cache: without it, the log is read whole.

use std::{collections::BTreeMap, time::Duration};

use schemas::{
    Problem, Timestamp,
    event::{Entry, Writer},
    session::WakeReason,
    task::TaskStatus,
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Driver, spans::Spans};
use crate::{
    persist,
    store::{Checkpoint, Snapshot},
    turn::{Input, Past, Session},
};

const ENTRIES_BETWEEN: usize = 16;
/// A cancel or an approval must get through while the store is away.
const STORE_PATIENCE: Duration = Duration::from_secs(1);

/// How a driver's state stands to its log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Memory {
    /// Tells the last entry from one that took its sequence after the broker had lost it.
    last: Option<(Timestamp, Writer)>,
    /// For each queue, the last place in it of a message that has been forgotten.
    horizon: BTreeMap<String, u64>,
    #[serde(skip)]
    entries_since_checkpoint: usize,
}

#[derive(Serialize, Deserialize)]
struct State {
    sequence: u64,
    session: Session,
    spans: Spans,
    memory: Memory,
}

impl Memory {
    pub(super) fn note(&mut self, entry: &Entry) {
        self.last = Some((entry.at, entry.writer.clone()));
        self.entries_since_checkpoint += 1;
    }

    fn forget(&mut self, past: &Past) {
        for (queue, place) in past.inputs.iter().map(|input| bus::place_in_queue(input)) {
            let horizon = self.horizon.entry(queue.into()).or_default();
            *horizon = place.max(*horizon);
        }
    }

    fn may_have_forgotten(&self, input: &str) -> bool {
        let (queue, place) = bus::place_in_queue(input);
        self.horizon.get(queue).is_some_and(|&horizon| place <= horizon)
    }
}

impl Driver {
    /// Reads as much as it takes to know the log's end, and whether it has seen this input or its task before.
    pub(super) async fn catch_up(&mut self, input: &Input, writer: &Writer) -> Result<(), Problem> {
        if self.sequence > 0 || !self.restore().await? {
            self.refresh().await?;
        }
        if self.may_be_repeated(input, writer).await { self.read_afresh().await } else { Ok(()) }
    }

    pub(super) async fn read_afresh(&mut self) -> Result<(), Problem> {
        self.session = Session::new(self.session.id().clone(), self.session.org().clone());
        (self.sequence, self.memory) = Default::default();
        self.refresh().await
    }

    /// False if there is no checkpoint that the log bears out.
    async fn restore(&mut self) -> Result<bool, Problem> {
        let (sessions, id) = (self.sessions.clone(), self.session.id().clone());
        let stored = timeout(STORE_PATIENCE, sessions.store.of(self.session.org()).checkpoint(&id)).await;
        let Ok(Ok(Some(stored))) = stored else { return Ok(false) };
        let Ok(state) = serde_json::from_str::<State>(&stored) else { return Ok(false) };
        let mut tail = persist(|| sessions.bus.read_log_in_batches(&id, state.sequence.saturating_sub(1))).await?;
        let first = tail.entries.drain(..tail.entries.len().min(1)).next();
        if first.map(|entry| (entry.at, entry.writer)) != state.memory.last {
            return Ok(false);
        }
        (self.session, self.spans, self.memory) = (state.session, state.spans, state.memory);
        self.take_tail(&tail).map(|()| true)
    }

    async fn may_be_repeated(&self, input: &Input, writer: &Writer) -> bool {
        if self.memory.horizon.is_empty() || self.session.touched_by(&writer.input).next().is_some() {
            return false;
        }
        let task = match input {
            _ if self.memory.may_have_forgotten(&writer.input) => return true,
            Input::Task { submission, .. } => &submission.task_id,
            Input::Wake(WakeReason::Cancel { task_id, .. }) => task_id,
            _ => return false,
        };
        if self.session.task(task).is_some() {
            return false;
        }
        match timeout(STORE_PATIENCE, self.sessions.store.of(self.session.org()).task(task)).await {
            Ok(Ok(row)) => row.is_some_and(|row| row.status != TaskStatus::Queued),
            _ => true,
        }
    }

    /// With what the driver may forget once it is stored. Between tasks, a session's state is at its smallest.
    pub(super) fn checkpoint_if_due(&mut self) -> Result<Option<(Checkpoint, Past)>, Problem> {
        let ends_task = || self.owed.iter().any(|task| self.session.ended(task).is_some());
        if self.memory.entries_since_checkpoint < ENTRIES_BETWEEN || !ends_task() {
            return Ok(None);
        }
        self.memory.entries_since_checkpoint = 0;
        let (past, mut session, mut spans, mut memory) =
            (self.past(), self.session.clone(), self.spans.clone(), self.memory.clone());
        session.forget(&past);
        spans.forget(&past.tasks);
        memory.forget(&past);
        let state = State { sequence: self.sequence, session, spans, memory };
        let state = serde_json::to_string(&state).map_err(Problem::internal)?;
        Ok(Some((Checkpoint { state, forgotten: Box::new(Snapshot::of(&self.session, &past.tasks)) }, past)))
    }

    /// A driver that always has mail lives as long as its session does.
    pub(super) fn forget(&mut self, stored: &Past) {
        let past = self.past().shared_with(stored);
        self.session.forget(&past);
        self.spans.forget(&past.tasks);
        self.memory.forget(&past);
    }

    fn past(&self) -> Past {
        self.session.past(&Vec::from_iter(self.holds.iter().map(|hold| hold.writer.input.as_str())), &self.owed)
    }
}
