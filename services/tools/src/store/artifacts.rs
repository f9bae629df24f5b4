//! Which artifacts there are, and which tasks hold them.

use std::collections::HashSet;

use kit::{
    params, sql,
    sql::{Database, Json, Row, Statement},
};
use schemas::{
    ArtifactId, CallId, Context, OrgId, Page, Problem, SessionId, TaskId, Timestamp,
    artifact::{Artifact, ListArtifacts, TaskArtifact},
    page::PAGE_SIZE,
};

use super::Store;

/// A holding outlives its artifact, so that a task which is delivered again finds what it was given.
pub(super) const TABLES: &str = "
    CREATE TABLE artifacts (
        org TEXT NOT NULL, id TEXT NOT NULL, artifact TEXT NOT NULL,
        state TEXT NOT NULL, used_at BIGINT NOT NULL, PRIMARY KEY (org, id));
    CREATE INDEX artifacts_by_state ON artifacts (state, used_at);
    CREATE TABLE holdings (
        org TEXT NOT NULL, id TEXT NOT NULL, task_id TEXT NOT NULL, session_id TEXT NOT NULL, call_id TEXT,
        artifact_id TEXT NOT NULL, name TEXT NOT NULL, artifact TEXT NOT NULL, created_at BIGINT NOT NULL,
        PRIMARY KEY (org, task_id, artifact_id));
    CREATE INDEX holdings_by_session ON holdings (org, session_id, created_at, id);
    CREATE INDEX holdings_by_time ON holdings (org, created_at, id)";

/// The holdings that a fork shares with the session that it came from.
pub(super) const INHERITANCES: &str = "
    CREATE TABLE inheritances (
        org TEXT NOT NULL, session_id TEXT NOT NULL, task_id TEXT NOT NULL, artifact_id TEXT NOT NULL,
        PRIMARY KEY (org, session_id, task_id, artifact_id))";

/// An artifact has the ring of whoever made it, and is also seen wherever a session holds or has inherited it.
pub(super) const RINGS: &str = "
    ALTER TABLE artifacts ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
    ALTER TABLE holdings ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
    ALTER TABLE inheritances ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
    CREATE INDEX holdings_by_artifact ON holdings (org, artifact_id);
    CREATE INDEX inheritances_by_artifact ON inheritances (org, artifact_id, task_id)";

const HELD: &str = "SELECT h.* FROM holdings h JOIN artifacts a ON a.org = h.org AND a.id = h.artifact_id
                    WHERE h.org = $1 AND a.state = 'held'";

const ROWS_PER_STATEMENT: usize = 256;

pub(crate) struct Holder<'a> {
    pub(crate) session: &'a SessionId,
    pub(crate) task: &'a TaskId,
    /// Without one, a person attached the artifact.
    pub(crate) call: Option<&'a CallId>,
}

/// One organisation's artifacts. Each is `loose` until a task holds it, then `held`, and `condemned` while it is erased.
#[derive(Clone, Copy)]
pub(crate) struct OrgArtifacts<'a> {
    database: &'a Database,
    org: &'a OrgId,
    /// Says what is seen, and the ring of what is added.
    context: &'a Context,
}

impl Store {
    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> OrgArtifacts<'a> {
        OrgArtifacts { database: &self.0, org: &context.org, context }
    }

    pub(crate) async fn orgs_with_expired(&self, before: (Timestamp, Timestamp)) -> Result<Vec<OrgId>, Problem> {
        let rows = self.0.fetch_all(expired(sql!("SELECT DISTINCT org FROM artifacts"), before)).await?;
        rows.iter().map(|row| row.parse("org")).collect()
    }

    pub(crate) async fn condemn_expired(&self, org: &OrgId, before: (Timestamp, Timestamp)) -> Result<(), Problem> {
        let update = expired(sql!("UPDATE artifacts SET state = 'condemned'"), before);
        self.0.execute(update.and("AND org = ?", params![org])).await.map(drop)
    }

    pub(crate) async fn some_condemned(&self) -> Result<Vec<(OrgId, ArtifactId)>, Problem> {
        let rows = self.0.fetch_all(sql!("SELECT org, id FROM artifacts WHERE state = 'condemned' LIMIT 100")).await?;
        rows.iter().map(|row| Ok((row.parse("org")?, row.parse("id")?))).collect()
    }
}

fn expired(statement: Statement, (loose_before, held_before): (Timestamp, Timestamp)) -> Statement {
    let clause = "WHERE (state = 'loose' AND used_at < ? OR state = 'held' AND used_at < ?)";
    statement.and(clause, params![loose_before, held_before])
}

impl OrgArtifacts<'_> {
    /// Drops an erased session's holdings, and condemns what no other task holds. One that a fork has inherited passes to
    /// that fork, and goes when it does.
    pub(crate) async fn release(self, session: &SessionId, tasks: &[TaskId]) -> Result<(), Problem> {
        let passed_on = "SELECT task_id, artifact_id FROM holdings JOIN inheritances
                         USING (org, session_id, task_id, artifact_id) WHERE org = $1 AND session_id = $2";
        let own = "SELECT task_id, artifact_id FROM holdings WHERE org = $1 AND task_id = $2";
        let heir = "SELECT session_id, audience FROM inheritances WHERE org = $1 AND task_id = $2 AND artifact_id = $3";
        let condemn = "UPDATE artifacts SET state = 'condemned' WHERE org = $1 AND id = $2
                       AND NOT EXISTS (SELECT 1 FROM holdings WHERE org = $1 AND artifact_id = $2)";
        let mut tx = self.database.begin().await?;
        tx.lock([format!("release {}", self.org)]).await?;
        let mut holdings = tx.fetch_all(sql!(passed_on, self.org, session)).await?;
        for task in tasks {
            holdings.extend(tx.fetch_all(sql!(own, self.org, task)).await?);
        }
        tx.execute(sql!("DELETE FROM inheritances WHERE org = $1 AND session_id = $2", self.org, session)).await?;
        for holding in holdings {
            let (task, id): (TaskId, ArtifactId) = (holding.parse("task_id")?, holding.parse("artifact_id")?);
            let change = match tx.fetch_all(sql!(heir, self.org, &task, &id)).await?.first() {
                Some(heir) => sql!("UPDATE holdings")
                    .and("SET session_id = ?, audience = ?", params![heir.text("session_id")?, heir.text("audience")?]),
                None => sql!("DELETE FROM holdings"),
            };
            tx.execute(change.and("WHERE org = ? AND task_id = ? AND artifact_id = ?", params![self.org, &task, &id]))
                .await?;
            tx.execute(sql!(condemn, self.org, &id)).await?;
        }
        tx.commit().await
    }

    pub(crate) async fn announce(self, artifact: &Artifact, now: Timestamp) -> Result<(), Problem> {
        let insert = "INSERT INTO artifacts VALUES ($1, $2, $3, 'loose', $4, $5) ON CONFLICT DO NOTHING";
        self.database
            .execute(sql!(insert, self.org, &artifact.id, Json(artifact), now, &self.context.ring()))
            .await
            .map(drop)
    }

    pub(crate) async fn give(self, holder: &Holder<'_>, artifacts: &[Artifact], now: Timestamp) -> Result<(), Problem> {
        if artifacts.is_empty() {
            return Ok(());
        }
        let holding = |artifact: &Artifact| {
            let (Holder { session, task, call }, Artifact { id, name, .. }) = (holder, artifact);
            let key = ArtifactId::derive(&[task.as_str(), id.as_str()]);
            params![self.org, &key, *task, *session, *call, id, Json(name), Json(artifact), now, &self.context.ring()]
        };
        let insert = sql!("INSERT INTO holdings VALUES").rows(artifacts.iter().map(holding));
        let keep =
            "UPDATE artifacts SET state = 'held', used_at = $1 WHERE org = $2 AND state <> 'condemned' AND id IN";
        let ids = artifacts.iter().map(|artifact| (&artifact.id).into()).collect();
        let mut tx = self.database.begin().await?;
        tx.execute(sql!(keep, now, self.org).rows([ids])).await?;
        tx.execute(insert.and("ON CONFLICT DO NOTHING", params![])).await?;
        tx.commit().await
    }

    pub(crate) async fn inherit(self, from: &SessionId, to: &SessionId, without: &[TaskId]) -> Result<(), Problem> {
        let (without, mut rows) = (HashSet::<_>::from_iter(without), Vec::new());
        for row in self.database.fetch_all(self.within(sql!(HELD, self.org), from)).await? {
            let task: TaskId = row.parse("task_id")?;
            if !without.contains(&task) {
                rows.push(params![self.org, to, &task, row.text("artifact_id")?, &self.context.ring()]);
            }
        }
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let insert = sql!("INSERT INTO inheritances VALUES").rows(rows.to_vec());
            self.database.execute(insert.and("ON CONFLICT DO NOTHING", params![])).await?;
        }
        Ok(())
    }

    /// Keeps the holdings that a session has or has inherited. SQLite would walk all of the organisation's for a bare
    /// `UNION`, or for an order by a plain `created_at`.
    fn within(self, select: Statement, session: &SessionId) -> Statement {
        let clause = "AND (h.task_id, h.artifact_id) IN (SELECT * FROM (
                          SELECT task_id, artifact_id FROM holdings WHERE org = ? AND session_id = ? UNION ALL
                          SELECT task_id, artifact_id FROM inheritances WHERE org = ? AND session_id = ?) AS own)";
        select.and(clause, params![self.org, session, self.org, session])
    }

    pub(crate) async fn artifact(self, id: &ArtifactId) -> Result<Artifact, Problem> {
        let select = "SELECT artifact FROM artifacts WHERE org = $1 AND id = $2 AND state <> 'condemned'";
        let mut select = sql!(select, self.org, id);
        if self.context.circles().is_some() {
            select = select.and("AND (1 = 1", params![]).visible(self.context, &["audience"]);
            for table in ["holdings", "inheritances"] {
                let shared = select.and("OR EXISTS (SELECT 1 FROM", params![]).and(table, params![]);
                let shared = shared.and("s WHERE s.org = ? AND s.artifact_id = ?", params![self.org, id]);
                select = shared.visible(self.context, &["s.audience"]).and(")", params![]);
            }
            select = select.and(")", params![]);
        }
        self.first(select).await?.ok_or_else(|| Problem::not_found("artifact", id))
    }

    /// Whether it was made in a ring of the caller's, and not only shown there.
    pub(crate) async fn is_callers(self, id: &ArtifactId) -> Result<bool, Problem> {
        let select = sql!("SELECT artifact FROM artifacts WHERE org = $1 AND id = $2", self.org, id);
        Ok(self.first(select.visible(self.context, &["audience"])).await?.is_some())
    }

    pub(crate) async fn once_held(self, task: &TaskId, id: &ArtifactId) -> Result<Option<Artifact>, Problem> {
        let select = "SELECT artifact FROM holdings WHERE org = $1 AND task_id = $2 AND artifact_id = $3";
        self.first(sql!(select, self.org, task, id).visible(self.context, &["audience"])).await
    }

    pub(crate) async fn find_in_session(self, session: &SessionId, wanted: &str) -> Result<Option<Artifact>, Problem> {
        let id = wanted.parse::<ArtifactId>().ok();
        let held = self.within(sql!(HELD, self.org), session);
        let matching = "AND (h.artifact_id = ? OR h.name = ?) ORDER BY h.created_at + 0 DESC LIMIT 2";
        let rows = self.database.fetch_all(held.and(matching, params![id.as_ref(), Json(&wanted)])).await?;
        let found: Vec<Artifact> = rows.iter().map(|row| row.json("artifact")).collect::<Result<_, _>>()?;
        if let [one, other] = &found[..]
            && one.id != other.id
            && rows[0].integer::<i64>("created_at")? == rows[1].integer::<i64>("created_at")?
        {
            let detail = format!("{} and {} came together under that name; give an id", one.id, other.id);
            return Err(Problem::invalid(detail));
        }
        Ok(found.into_iter().next())
    }

    /// Oldest first.
    pub(crate) async fn held_by(self, task: &TaskId) -> Result<Vec<Artifact>, Problem> {
        let select = sql!(HELD, self.org).and("AND h.task_id = ? ORDER BY h.created_at, h.id", params![task]);
        self.database.fetch_all(select).await?.iter().map(|row| row.json("artifact")).collect()
    }

    pub(crate) async fn list(self, filter: &ListArtifacts) -> Result<Page<TaskArtifact>, Problem> {
        let (before, id) = filter.page.before()?;
        let mut select = sql!(HELD, self.org).and("AND (h.created_at, h.id) < (?, ?)", params![before, id]);
        if let Some(task) = &filter.task_id {
            select = select.and("AND h.task_id = ?", params![task]);
        }
        if let Some(session) = &filter.session_id {
            select = self.within(select, session);
        }
        if self.context.circles().is_some() {
            let inherited = "OR EXISTS (SELECT 1 FROM inheritances i
                             WHERE i.org = h.org AND i.artifact_id = h.artifact_id AND i.task_id = h.task_id";
            select =
                select.and("AND (1 = 1", params![]).visible(self.context, &["h.audience"]).and(inherited, params![]);
            select = select.visible(self.context, &["i.audience"]).and("))", params![]);
        }
        let select = select.and("ORDER BY h.created_at DESC, h.id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let read = |row: &Row| {
            let held = TaskArtifact {
                artifact: row.json("artifact")?,
                task_id: row.parse("task_id")?,
                call_id: row.optional("call_id", Row::parse)?,
                created_at: row.time("created_at")?,
            };
            Ok((row.text("id")?, held))
        };
        let rows = self.database.fetch_all(select).await?.iter().map(read).collect::<Result<_, Problem>>()?;
        let Page { items, next } = Page::newest_first(rows, |(id, held)| (held.created_at, id.as_str()));
        Ok(Page { items: items.into_iter().map(|(_, held)| held).collect(), next })
    }

    /// Whether there is anything to erase.
    pub(crate) async fn condemn(self, id: &ArtifactId) -> Result<bool, Problem> {
        let update = sql!("UPDATE artifacts SET state = 'condemned' WHERE org = $1 AND id = $2", self.org, id);
        Ok(self.database.execute(update).await? > 0)
    }

    pub(crate) async fn forget(self, id: &ArtifactId) -> Result<(), Problem> {
        self.database.execute(sql!("DELETE FROM artifacts WHERE org = $1 AND id = $2", self.org, id)).await.map(drop)
    }

    async fn first(self, select: Statement) -> Result<Option<Artifact>, Problem> {
        self.database.fetch_optional(select).await?.map(|row| row.json("artifact")).transpose()
    }
}
