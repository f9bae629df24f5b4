//! Writing the rows that a log stands for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kit::{
    batch::Commit,
    outbox::{self, Outbox, Outgoing},
    params, sql,
    sql::{Database, Json, Param, Transaction},
};
use schemas::{
    Context, OrgId, Problem, SessionId, TaskId, Timestamp,
    event::Submission,
    memory::PastTurn,
    session::{SessionSummary, Wake, WakeReason},
    task::Task,
};

use super::{Checkpoint, activity, checkpoints, forks, untold};
use crate::{
    search,
    turn::{Session, prompt},
};

/// Keeps a statement well under both databases' limits on parameters.
const ROWS_PER_STATEMENT: usize = 256;

/// Rows as of one version of a log. An older snapshot never replaces a newer one.
pub(crate) struct Snapshot {
    pub(crate) version: i64,
    pub(crate) session: Option<SessionSummary>,
    pub(crate) tasks: Vec<Task>,
    /// Of the tasks whose prompts are known here.
    titles: BTreeMap<TaskId, String>,
    pub(crate) wake_at: Option<Timestamp>,
    pub(crate) checkpoint: Option<Checkpoint>,
    /// For `memory` to be told of.
    pub(crate) turns: Vec<PastTurn>,
}

impl Snapshot {
    pub(crate) fn of(session: &Session, tasks: &BTreeSet<TaskId>) -> Self {
        Self {
            version: session.version(),
            session: Some(session.summary().clone()),
            tasks: tasks.iter().filter_map(|task| session.task(task)).collect(),
            titles: tasks.iter().filter_map(|task| session.submission(task)).map(|task| titled(task)).collect(),
            wake_at: session.deferred_until(),
            checkpoint: None,
            turns: Vec::new(),
        }
    }

    /// A task that is queued and that its log has yet to see.
    pub(crate) fn queued(submission: &Submission) -> Self {
        let Submission { session_id, prompt, created_at, parent, .. } = submission;
        let session = SessionSummary::new(session_id.clone(), prompt::title(prompt), *created_at);
        let parent_task = parent.as_ref().map(|parent| parent.task.task_id.clone());
        Self {
            session: Some(SessionSummary { parent_task, home: submission.home(), ..session }),
            titles: [titled(submission)].into(),
            ..Self::unlogged(submission.as_queued())
        }
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        self.checkpoint.iter().map(|checkpoint| &*checkpoint.forgotten).chain([self])
    }

    pub(crate) fn unlogged(task: Task) -> Self {
        Self {
            version: 0,
            session: None,
            tasks: vec![task],
            titles: BTreeMap::new(),
            wake_at: None,
            checkpoint: None,
            turns: Vec::new(),
        }
    }
}

fn titled(submission: &Submission) -> (TaskId, String) {
    (submission.task_id.clone(), search::title(&submission.prompt))
}

pub(super) struct Snapshots {
    pub(super) database: Database,
    pub(super) outbox: Outbox,
}

impl Commit for Snapshots {
    type Job = (OrgId, Arc<Snapshot>);
    type Output = ();

    async fn commit(&self, jobs: &[Self::Job]) -> Result<Vec<()>, Problem> {
        // One statement may not touch a row twice, and one order of rows keeps replicas from deadlocking.
        let mut oldest_first: Vec<_> =
            jobs.iter().flat_map(|(org, job)| job.parts().map(move |part| (org, part))).collect();
        oldest_first.sort_by_key(|(_, snapshot)| snapshot.version);
        let (mut sessions, mut tasks, mut timers) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let mut checkpoints = BTreeMap::new();
        for (org, snapshot) in oldest_first {
            let version = snapshot.version;
            if let Some(session @ SessionSummary { id, title, state, created_at, updated_at, .. }) = &snapshot.session {
                let row = params![org, id, version, Json(title), Json(state), *created_at, *updated_at];
                let home = params![
                    &session.home.visibility.clone().unwrap_or_default(),
                    Json(&session.home),
                    Json(&session.labels)
                ];
                sessions.insert((org, id), row.into_iter().chain(forks::columns(session)).chain(home).collect());
                checkpoints.extend(snapshot.checkpoint.as_ref().map(|checkpoint| ((org, id), checkpoint)));
                timers.extend(snapshot.wake_at.map(|until| ((org, id, until), ())));
            }
            for task in &snapshot.tasks {
                let (id, status) = (&task.id, task.status.to_string());
                let mut row = params![org, id, version, &task.session_id, status, task.created_at, Json(task)];
                row.extend(title_columns(snapshot.titles.get(id)).into_iter().chain(activity::ending_columns(task)));
                row.push((&task.visibility.clone().unwrap_or_default()).into());
                tasks.insert((org, id), row);
            }
        }
        let mut tx = self.database.begin().await?;
        for rows in in_statements(sessions.into_values()) {
            let newer = "ON CONFLICT (org, id) DO UPDATE SET version = excluded.version, title = excluded.title,
                         state = excluded.state, updated_at = excluded.updated_at, moved_to = excluded.moved_to,
                         labels = excluded.labels,
                         parent_task = coalesce(excluded.parent_task, sessions.parent_task)
                         WHERE excluded.version > sessions.version";
            tx.execute(sql!("INSERT INTO sessions VALUES").rows(rows).and(newer, params![])).await?;
        }
        for rows in in_statements(tasks.into_values()) {
            let newer = "ON CONFLICT (org, id) DO UPDATE SET version = excluded.version, status = excluded.status,
                         session_id = excluded.session_id, created_at = excluded.created_at, task = excluded.task,
                         title = coalesce(excluded.title, tasks.title), search = coalesce(excluded.search, tasks.search),
                         ended_hour = excluded.ended_hour, ended_minute = excluded.ended_minute,
                         latency = excluded.latency
                         WHERE excluded.version > tasks.version";
            tx.execute(sql!("INSERT INTO tasks VALUES").rows(rows).and(newer, params![])).await?;
        }
        let mut turns: Vec<_> =
            jobs.iter().flat_map(|(org, job)| job.turns.iter().map(move |turn| (org, turn))).collect();
        turns.sort_by_key(|&(org, turn)| (org, &turn.task_id));
        for turns in turns.chunks(ROWS_PER_STATEMENT) {
            untold::put(&mut tx, turns).await?;
        }
        for ((org, id), checkpoint) in checkpoints {
            checkpoints::put(&mut tx, org, id, checkpoint).await?;
        }
        for &(org, session, until) in timers.keys() {
            set_timer(&mut tx, org, session, until).await?;
        }
        tx.commit().await?;
        if !timers.is_empty() {
            self.outbox.flush();
        }
        Ok(vec![(); jobs.len()])
    }
}

/// As many rows at a time as one statement takes.
fn in_statements(mut rows: impl Iterator<Item = Vec<Param>>) -> Vec<Vec<Vec<Param>>> {
    let next = || Some(Vec::from_iter(rows.by_ref().take(ROWS_PER_STATEMENT))).filter(|some| !some.is_empty());
    std::iter::from_fn(next).collect()
}

async fn set_timer(tx: &mut Transaction, org: &OrgId, session: &SessionId, until: Timestamp) -> Result<(), Problem> {
    let wake = Wake { session_id: session.clone(), reason: WakeReason::Model { until } };
    let message = Outgoing::Wake { context: Context::system(org.clone()), wake };
    outbox::put(tx, &format!("model:{session}:{}", until.millis()), until, &message).await
}

/// The columns `title` and `search`.
pub(super) fn title_columns(title: Option<&String>) -> Vec<Param> {
    let stored = title.map_or(Param::Text(None), |title| Json(title).into());
    params![stored, title.map(|title| search::indexed(title))]
}
