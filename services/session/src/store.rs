//! The projection that lists are read from, the record of idempotency keys, and the timers.

mod letters;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kit::{
    batch::{Batcher, Commit},
    outbox::{self, Outbox, Outgoing},
    params, sql,
    sql::{Database, Json, Row, Transaction},
};
use schemas::{
    Context, Digest, OrgId, Page, PageRequest, Problem, SessionId, TaskId, Timestamp,
    event::{SessionState, Submission},
    page::PAGE_SIZE,
    session::{ListTasks, SessionSummary, Wake, WakeReason},
    task::Task,
};

use crate::turn::{Session, prompt};

const TABLES: &str = "
CREATE TABLE sessions (
    org TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, title TEXT NOT NULL, state TEXT NOT NULL,
    created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX sessions_by_time ON sessions (org, updated_at, id);
CREATE TABLE tasks (
    org TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, session_id TEXT NOT NULL, status TEXT NOT NULL,
    created_at BIGINT NOT NULL, task TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX tasks_by_time ON tasks (org, created_at, id);
CREATE INDEX tasks_by_status ON tasks (org, status, created_at, id);
CREATE INDEX tasks_by_session ON tasks (org, session_id, created_at, id);
CREATE TABLE task_keys (org TEXT NOT NULL, id TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE TABLE rebuilds (finished_at BIGINT NOT NULL);";

/// Keys that are older than this column have 0, and their tasks say when they were bound.
const KEY_TIMES: &str = "ALTER TABLE task_keys ADD COLUMN bound_at BIGINT NOT NULL DEFAULT 0";

/// Keeps a statement well under both databases' limits on parameters.
const ROWS_PER_STATEMENT: usize = 256;

/// Rows as of one version of a log. An older snapshot never replaces a newer one.
pub(crate) struct Snapshot {
    pub(crate) version: i64,
    pub(crate) session: Option<SessionSummary>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) wake_at: Option<Timestamp>,
}

impl Snapshot {
    pub(crate) fn of(session: &Session, tasks: &BTreeSet<TaskId>) -> Self {
        Self {
            version: session.version(),
            session: Some(session.summary().clone()),
            tasks: tasks.iter().filter_map(|task| session.task(task)).collect(),
            wake_at: session.deferred_until(),
        }
    }

    /// A task that is queued and that its log has yet to see.
    pub(crate) fn queued(submission: &Submission) -> Self {
        let (id, at) = (&submission.session_id, submission.created_at);
        let (title, state) = (prompt::title(&submission.prompt), SessionState::Idle);
        Self {
            session: Some(SessionSummary { id: id.clone(), title, state, created_at: at, updated_at: at }),
            ..Self::unlogged(Task::queued(submission.task_id.clone(), id.clone(), at))
        }
    }

    pub(crate) fn unlogged(task: Task) -> Self {
        Self { version: 0, session: None, tasks: vec![task], wake_at: None }
    }
}

pub(crate) struct Store {
    database: Database,
    outbox: Outbox,
    snapshots: Batcher<Snapshots>,
    keys: Batcher<Keys>,
}

impl Store {
    pub(crate) async fn open(service: &kit::Service) -> anyhow::Result<Self> {
        let database = service.database(&[TABLES, outbox::MIGRATION, letters::MIGRATION, KEY_TIMES]).await?;
        let outbox = Outbox::start(database.clone(), service.bus.clone());
        let snapshots = Batcher::spawn(Snapshots { database: database.clone(), outbox: outbox.clone() });
        Ok(Self { outbox, snapshots, keys: Batcher::spawn(Keys(database.clone())), database })
    }

    pub(crate) fn of<'a>(&'a self, org: &'a OrgId) -> OrgStore<'a> {
        OrgStore { store: self, org }
    }

    pub(crate) async fn is_built(&self) -> Result<bool, Problem> {
        Ok(self.database.fetch_optional(sql!("SELECT finished_at FROM rebuilds LIMIT 1")).await?.is_some())
    }

    pub(crate) async fn mark_built(&self) -> Result<(), Problem> {
        self.database.execute(sql!("INSERT INTO rebuilds VALUES ($1)", Timestamp::now())).await.map(drop)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct OrgStore<'a> {
    store: &'a Store,
    org: &'a OrgId,
}

impl OrgStore<'_> {
    pub(crate) async fn save(self, snapshot: Arc<Snapshot>) -> Result<(), Problem> {
        self.store.snapshots.submit((self.org.clone(), snapshot)).await
    }

    /// Binds a task's id to a request for good. False if the id stands for another.
    pub(crate) async fn bind_key(self, id: &TaskId, request: Digest, at: Timestamp) -> Result<bool, Problem> {
        self.store.keys.submit((self.org.clone(), id.clone(), request, at)).await
    }

    pub(crate) async fn key_bound_at(self, id: &TaskId) -> Result<Option<Timestamp>, Problem> {
        let select = sql!("SELECT bound_at FROM task_keys WHERE org = $1 AND id = $2", self.org, id);
        self.store.database.fetch_optional(select).await?.map(|row| row.time("bound_at")).transpose()
    }

    pub(crate) async fn task(self, id: &TaskId) -> Result<Option<Task>, Problem> {
        let select = sql!("SELECT task FROM tasks WHERE org = $1 AND id = $2", self.org, id);
        self.store.database.fetch_optional(select).await?.map(|row| row.json("task")).transpose()
    }

    pub(crate) async fn tasks(self, filter: &ListTasks) -> Result<Page<Task>, Problem> {
        let (time, id) = filter.page.before()?;
        let mut select =
            sql!("SELECT task FROM tasks WHERE org = $1 AND (created_at, id) < ($2, $3)", self.org, time, id);
        if let Some(status) = filter.status {
            select = select.and("AND status = ?", params![status.to_string()]);
        }
        if let Some(session) = &filter.session_id {
            select = select.and("AND session_id = ?", params![session]);
        }
        let select = select.and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let tasks = self.store.database.fetch_all(select).await?.into_iter().map(|row| row.json("task"));
        Ok(Page::newest_first(tasks.collect::<Result<_, _>>()?, |task: &Task| (task.created_at, task.id.as_str())))
    }

    pub(crate) async fn session(self, id: &SessionId) -> Result<SessionSummary, Problem> {
        let select = sql!("SELECT * FROM sessions WHERE org = $1 AND id = $2", self.org, id);
        summary(&self.store.database.fetch_optional(select).await?.ok_or_else(|| Problem::not_found("session", id))?)
    }

    pub(crate) async fn sessions(self, page: &PageRequest) -> Result<Page<SessionSummary>, Problem> {
        let (time, id) = page.before()?;
        let select = "SELECT * FROM sessions WHERE org = $1 AND (updated_at, id) < ($2, $3)
                      ORDER BY updated_at DESC, id DESC LIMIT $4";
        let rows = self.store.database.fetch_all(sql!(select, self.org, time, id, PAGE_SIZE + 1)).await?;
        let sessions = rows.iter().map(summary).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(sessions, |session| (session.updated_at, session.id.as_str())))
    }
}

fn summary(row: &Row) -> Result<SessionSummary, Problem> {
    Ok(SessionSummary {
        id: row.parse("id")?,
        title: row.json("title")?,
        state: row.json("state")?,
        created_at: row.time("created_at")?,
        updated_at: row.time("updated_at")?,
    })
}

struct Snapshots {
    database: Database,
    outbox: Outbox,
}

impl Commit for Snapshots {
    type Job = (OrgId, Arc<Snapshot>);
    type Output = ();

    async fn commit(&self, jobs: &[Self::Job]) -> Result<Vec<()>, Problem> {
        // One statement may not touch a row twice, and one order of rows keeps replicas from deadlocking.
        let mut oldest_first: Vec<_> = jobs.iter().collect();
        oldest_first.sort_by_key(|(_, snapshot)| snapshot.version);
        let (mut sessions, mut tasks, mut timers) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (org, snapshot) in oldest_first {
            let version = snapshot.version;
            if let Some(SessionSummary { id, title, state, created_at, updated_at }) = &snapshot.session {
                sessions
                    .insert((org, id), params![org, id, version, Json(title), Json(state), *created_at, *updated_at]);
                timers.extend(snapshot.wake_at.map(|until| ((org, id, until), ())));
            }
            for task in &snapshot.tasks {
                let (id, status) = (&task.id, task.status.to_string());
                tasks.insert(
                    (org, id),
                    params![org, id, version, &task.session_id, status, task.created_at, Json(task)],
                );
            }
        }
        let mut tx = self.database.begin().await?;
        for rows in Vec::from_iter(sessions.into_values()).chunks(ROWS_PER_STATEMENT) {
            let newer = "ON CONFLICT (org, id) DO UPDATE SET version = excluded.version, title = excluded.title,
                         state = excluded.state, updated_at = excluded.updated_at
                         WHERE excluded.version > sessions.version";
            tx.execute(sql!("INSERT INTO sessions VALUES").rows(rows.to_vec()).and(newer, params![])).await?;
        }
        for rows in Vec::from_iter(tasks.into_values()).chunks(ROWS_PER_STATEMENT) {
            let newer = "ON CONFLICT (org, id) DO UPDATE SET version = excluded.version, status = excluded.status,
                         session_id = excluded.session_id, created_at = excluded.created_at, task = excluded.task
                         WHERE excluded.version > tasks.version";
            tx.execute(sql!("INSERT INTO tasks VALUES").rows(rows.to_vec()).and(newer, params![])).await?;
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

async fn set_timer(tx: &mut Transaction, org: &OrgId, session: &SessionId, until: Timestamp) -> Result<(), Problem> {
    let wake = Wake { session_id: session.clone(), reason: WakeReason::Model { until } };
    let message = Outgoing::Wake { context: Context::system(org.clone()), wake };
    outbox::put(tx, &format!("model:{session}:{}", until.millis()), until, &message).await
}

struct Keys(Database);

impl Commit for Keys {
    type Job = (OrgId, TaskId, Digest, Timestamp);
    type Output = bool;

    async fn commit(&self, jobs: &[Self::Job]) -> Result<Vec<bool>, Problem> {
        // A task with no key has an id of our own making, which no client may take over.
        let bind = "INSERT INTO task_keys SELECT $1, $2, $3, $4
                    WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE org = $1 AND id = $2) ON CONFLICT DO NOTHING";
        let same = "SELECT id FROM task_keys WHERE org = $1 AND id = $2 AND digest = $3";
        let mut tx = self.0.begin().await?;
        tx.lock(jobs.iter().map(|(org, id, ..)| format!("task key {org} {id}"))).await?;
        let mut bound = Vec::with_capacity(jobs.len());
        for (org, id, digest, at) in jobs {
            let is_new = tx.execute(sql!(bind, org, id, digest, *at)).await? > 0;
            bound.push(is_new || tx.fetch_optional(sql!(same, org, id, digest)).await?.is_some());
        }
        tx.commit().await?;
        Ok(bound)
    }
}
