//! All of this service's SQL. A row of `versions` is never changed.

use kit::{
    audit, outbox, params, sql,
    sql::{Database, Json, Row, Statement, Transaction},
};
use schemas::{
    ActorId, Audience, Context, Digest, Page, PageRequest, Problem, Timestamp,
    agents::{self, Agent, AgentVersion},
    page::PAGE_SIZE,
    text,
};

use crate::file::AgentFile;

pub const MIGRATIONS: &[&str] = &[outbox::MIGRATION, TABLES, PROMOTIONS];

/// An agent's owner sees it through `owned`, even after leaving the group that it is shared with.
const TABLES: &str = "
CREATE TABLE agents (
    org TEXT NOT NULL, handle TEXT NOT NULL, audience TEXT NOT NULL, owned TEXT NOT NULL, retired BIGINT NOT NULL,
    agent TEXT NOT NULL, PRIMARY KEY (org, handle));
CREATE TABLE versions (
    org TEXT NOT NULL, handle TEXT NOT NULL, version BIGINT NOT NULL, digest TEXT NOT NULL, source TEXT NOT NULL,
    definition TEXT NOT NULL, pushed_by TEXT NOT NULL, created_at BIGINT NOT NULL, PRIMARY KEY (org, handle, version));";

/// A version may go back to a ring that it has been in. Until staging existed, each had been in its agent's.
const PROMOTIONS: &str = "
CREATE TABLE promotions (
    org TEXT NOT NULL, handle TEXT NOT NULL, version BIGINT NOT NULL, audience TEXT NOT NULL,
    PRIMARY KEY (org, handle, version, audience));
INSERT INTO promotions SELECT org, handle, version, audience FROM versions JOIN agents USING (org, handle)";

/// Each has its whole file.
const VERSIONS_PER_PAGE: usize = 20;

pub(crate) struct Store(pub(crate) Database);

/// One organisation's agents, as one caller sees them.
#[derive(Clone, Copy)]
pub(crate) struct Shelf<'a> {
    database: &'a Database,
    context: &'a Context,
}

pub(crate) struct Change<'a> {
    tx: Transaction,
    context: &'a Context,
}

impl Store {
    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> Shelf<'a> {
        Shelf { database: &self.0, context }
    }
}

impl<'a> Shelf<'a> {
    pub(crate) async fn change(self) -> Result<Change<'a>, Problem> {
        let mut tx = self.database.begin().await?;
        tx.lock([format!("registry:{}", self.context.org)]).await?;
        Ok(Change { tx, context: self.context })
    }

    pub(crate) async fn agents(self, page: &PageRequest) -> Result<Page<Agent>, Problem> {
        let offset = page.window()?.offset;
        let select = seen_by(self.context).and("ORDER BY handle LIMIT ? OFFSET ?", params![PAGE_SIZE + 1, offset]);
        let rows = self.database.fetch_all(select).await?;
        let items = rows.iter().take(PAGE_SIZE).map(|row| row.json("agent")).collect::<Result<_, _>>()?;
        Ok(Page { items, next: (rows.len() > PAGE_SIZE).then(|| (offset + PAGE_SIZE as u64).to_string()) })
    }

    pub(crate) async fn agent(self, handle: &str) -> Result<Agent, Problem> {
        found(self.database.fetch_optional(named(self.context, handle)).await?, handle)
    }

    /// Whoever's it is, and whether it is retired.
    pub(crate) async fn find(self, handle: &str) -> Result<Option<(Agent, bool)>, Problem> {
        self.database.fetch_optional(anyones(self.context, handle)).await?.map(with_retirement).transpose()
    }

    /// The number and the author of the version that holds a file.
    pub(crate) async fn holding(self, handle: &str, digest: &Digest) -> Result<Option<(u32, ActorId)>, Problem> {
        let row = self.database.fetch_optional(versions(self.context, handle).and("AND digest = ?", params![digest]));
        row.await?.map(|row| Ok((row.integer("version")?, row.parse("pushed_by")?))).transpose()
    }

    pub(crate) async fn was_promoted(
        self,
        handle: &str,
        version: Option<u32>,
        ring: Option<&Audience>,
    ) -> Result<bool, Problem> {
        let select = "SELECT version FROM promotions WHERE org = $1 AND handle = $2 AND version = $3 AND audience = COALESCE($4, audience)";
        Ok(self.database.fetch_optional(sql!(select, &self.context.org, handle, version, ring)).await?.is_some())
    }

    pub(crate) async fn version(self, agent: &Agent, number: u32) -> Result<AgentVersion, Problem> {
        let row = self
            .database
            .fetch_optional(versions(self.context, &agent.handle).and("AND version = ?", params![number]))
            .await?;
        version(
            &row.ok_or_else(|| Problem::not_found("version", format_args!("{number} of @{}", agent.handle)))?,
            agent,
        )
    }

    pub(crate) async fn versions(self, agent: &Agent, page: &PageRequest) -> Result<Page<AgentVersion>, Problem> {
        let stretch = params![page.number()?.unwrap_or(u64::MAX), VERSIONS_PER_PAGE];
        let select =
            versions(self.context, &agent.handle).and("AND version < ? ORDER BY version DESC LIMIT ?", stretch);
        let items: Vec<_> =
            self.database.fetch_all(select).await?.iter().map(|row| version(row, agent)).collect::<Result<_, _>>()?;
        Ok(Page { next: items.last().filter(|last| last.version > 1).map(|last| last.version.to_string()), items })
    }
}

impl Change<'_> {
    pub(crate) async fn agent(&mut self, handle: &str) -> Result<Agent, Problem> {
        found(self.tx.fetch_optional(named(self.context, handle)).await?, handle)
    }

    /// Whoever's it is, and whether it is retired.
    pub(crate) async fn find(&mut self, handle: &str) -> Result<Option<(Agent, bool)>, Problem> {
        self.tx.fetch_optional(anyones(self.context, handle)).await?.map(with_retirement).transpose()
    }

    /// Makes the file the current version, and adds it unless an earlier one is the same.
    pub(crate) async fn put(&mut self, file: &AgentFile, visibility: Audience) -> Result<Agent, Problem> {
        let (Context { org, actor, .. }, handle, digest) =
            (self.context, &file.definition.handle, Digest::of(&file.source));
        let (owner, latest) =
            self.find(handle).await?.map_or((actor.clone(), 0), |(agent, _)| (agent.owner, agent.latest_version));
        let same =
            self.tx.fetch_optional(versions(self.context, handle).and("AND digest = ?", params![&digest])).await?;
        let (version, now) = (same.map_or(Ok(latest + 1), |row| row.integer("version"))?, Timestamp::now());
        if version > latest {
            let row = params![org, handle, version, &digest, Json(&file.source), Json(&file.definition), actor, now];
            self.tx.execute(sql!("INSERT INTO versions VALUES").rows([row])).await?;
        }
        let (handle, description, latest_version) = (handle.clone(), String::new(), latest.max(version));
        self.save(Agent { handle, description, version, latest_version, owner, visibility, updated_at: now }, false)
            .await
    }

    /// Gives it the description of the version that it points to.
    pub(crate) async fn save(&mut self, mut agent: Agent, is_retired: bool) -> Result<Agent, Problem> {
        let current = versions(self.context, &agent.handle).and("AND version = ?", params![agent.version]);
        if let Some(row) = self.tx.fetch_optional(current).await? {
            agent.description = version(&row, &agent)?.definition.description;
        }
        agent.updated_at = Timestamp::now();
        let row = params![
            &self.context.org,
            &agent.handle,
            &agent.visibility,
            &Audience::private(&agent.owner),
            is_retired,
            Json(&agent)
        ];
        let update = "ON CONFLICT (org, handle) DO UPDATE
                      SET audience = excluded.audience, retired = excluded.retired, agent = excluded.agent";
        self.tx.execute(sql!("INSERT INTO agents VALUES").rows([row]).and(update, params![])).await?;
        Ok(agent)
    }

    pub(crate) async fn record_promotion(&mut self, agent: &Agent) -> Result<(), Problem> {
        let insert = "INSERT INTO promotions VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.tx
            .execute(sql!(insert, &self.context.org, &agent.handle, agent.version, &agent.visibility))
            .await
            .map(drop)
    }

    pub(crate) async fn note(&mut self, action: &str, facts: Vec<(&str, String)>) -> Result<(), Problem> {
        audit::note(&mut self.tx, self.context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        self.tx.commit().await
    }
}

fn anyones(context: &Context, handle: &str) -> Statement {
    sql!("SELECT agent, retired FROM agents WHERE org = $1 AND handle = $2", &context.org, handle)
}

fn with_retirement(row: Row) -> Result<(Agent, bool), Problem> {
    Ok((row.json("agent")?, row.integer::<i64>("retired")? != 0))
}

fn seen_by(context: &Context) -> Statement {
    sql!("SELECT agent FROM agents WHERE org = $1 AND retired = 0", &context.org)
        .visible(context, &["audience", "owned"])
}

fn named(context: &Context, handle: &str) -> Statement {
    // PostgreSQL takes no NUL, and no handle has a space.
    seen_by(context).and("AND handle = ?", params![agents::handle(handle).replace('\0', " ")])
}

fn found(row: Option<Row>, handle: &str) -> Result<Agent, Problem> {
    row.ok_or_else(|| Problem::not_found("agent", format_args!("{:?}", text::preview(handle, 60))))?.json("agent")
}

fn versions(context: &Context, handle: &str) -> Statement {
    sql!("SELECT * FROM versions WHERE org = $1 AND handle = $2", &context.org, handle)
}

fn version(row: &Row, agent: &Agent) -> Result<AgentVersion, Problem> {
    let version = row.integer("version")?;
    Ok(AgentVersion {
        version,
        is_current: version == agent.version,
        source: row.json("source")?,
        digest: row.parse("digest")?,
        definition: row.json("definition")?,
        pushed_by: row.parse("pushed_by")?,
        created_at: row.time("created_at")?,
    })
}
