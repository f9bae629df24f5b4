//! Memories, and who has learning on.

use kit::{
    params, sql,
    sql::{Json, Statement},
};
use schemas::{
    ActorId, Audience, Code, Digest, MemoryId, OrgId, Page, Problem, SessionId, Timestamp,
    memory::{ListMemories, Memory, MemoryKind, MemoryStatus, MemoryWriter},
    page::PAGE_SIZE,
    perimeter::Labels,
};
use serde::{Deserialize, Serialize};

use super::{Body, Change, Entry, Job, OrgStore, Store};
use crate::reach::memory_shelf;

/// `wording` is a digest of the text without its case, accents and final stop.
pub(super) const MIGRATION: &str = "
CREATE TABLE memories (
    org TEXT NOT NULL, id TEXT NOT NULL, ring TEXT NOT NULL, kind TEXT NOT NULL, agent TEXT NOT NULL, status TEXT NOT NULL,
    author TEXT NOT NULL, session_id TEXT, wording TEXT NOT NULL, created_at BIGINT NOT NULL, used_at BIGINT NOT NULL,
    body TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX memories_by_time ON memories (org, ring, created_at, id);
CREATE INDEX memories_by_block ON memories (org, ring, kind, status, wording);
CREATE INDEX memories_by_session ON memories (org, session_id);
CREATE INDEX memories_by_use ON memories (status, used_at);
CREATE TABLE learners (org TEXT NOT NULL, person TEXT NOT NULL, learning BIGINT NOT NULL, PRIMARY KEY (org, person))";

/// With a plain `created_at`, SQLite reads the whole ring, to have it in that order.
pub(super) const IN_USE: &str = "AND status IN ('active', 'stale') ORDER BY created_at + 0, id";

const MAX_IN_RING: u64 = 20_000;

/// Memories of one kind in one ring. Those of an always-on block share a budget.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Block {
    pub(crate) ring: Audience,
    pub(crate) kind: MemoryKind,
    /// Empty but for notes.
    pub(crate) agent: String,
}

impl Block {
    pub(crate) fn of(memory: &Memory) -> Self {
        Self { ring: memory.visibility.clone(), kind: memory.kind, agent: memory.agent.clone().unwrap_or_default() }
    }

    fn select(&self, org: &OrgId) -> Statement {
        let select = "SELECT body FROM memories WHERE org = $1 AND ring = $2 AND kind = $3 AND agent = $4";
        sql!(select, org, &self.ring, self.kind.to_string(), &self.agent)
    }

    /// Oldest first.
    fn in_use(&self, org: &OrgId) -> Statement {
        self.select(org).and(IN_USE, params![])
    }
}

fn wording(text: &str) -> Digest {
    Digest::of(schemas::text::fold(text.trim_end_matches(['.', '。', '!'])))
}

fn by_ids<'a>(org: &OrgId, ids: impl IntoIterator<Item = &'a MemoryId>) -> Statement {
    sql!("SELECT body FROM memories WHERE org = $1", org).among("AND id", ids)
}

/// What search knows of a memory, if anything.
fn searched(memory: &Memory) -> Option<(String, &String, &Labels)> {
    memory.status.is_in_use().then(|| (memory_shelf(&memory.visibility, memory.kind), &memory.text, &memory.labels))
}

impl Store {
    /// Some facts and proposals, of any organisation, that have this status and have not been used since a time.
    pub(crate) async fn unused(
        &self,
        status: MemoryStatus,
        since: Timestamp,
    ) -> Result<Vec<(OrgId, MemoryId)>, Problem> {
        let select = "SELECT org, id FROM memories WHERE status = $1 AND used_at < $2 AND (kind = 'fact' OR status = 'proposed') LIMIT 500";
        let rows = self.database.fetch_all(sql!(select, status.to_string(), since)).await?;
        rows.iter().map(|row| Ok((row.parse("org")?, row.parse("id")?))).collect()
    }
}

impl OrgStore<'_> {
    /// In the order of `ids`.
    pub(crate) async fn memories(self, rings: &[Audience], ids: &[MemoryId]) -> Result<Vec<Memory>, Problem> {
        let mut found: Vec<Memory> = self.store.bodies(by_ids(self.org, ids)).await?;
        found.retain(|memory| rings.contains(&memory.visibility));
        found.sort_by_key(|memory| ids.iter().position(|id| *id == memory.id));
        Ok(found)
    }

    pub(crate) async fn list_memories(
        self,
        rings: &[Audience],
        filter: &ListMemories,
    ) -> Result<Page<Memory>, Problem> {
        let (time, id) = filter.page.before()?;
        let mut select =
            sql!("SELECT body FROM memories WHERE org = $1 AND (created_at, id) < ($2, $3)", self.org, time, id);
        select = select.among("AND ring", rings);
        if let Some(kind) = filter.kind {
            select = select.and("AND kind = ?", params![kind.to_string()]);
        }
        if let Some(status) = filter.status {
            select = select.and("AND status || '' = ?", params![status.to_string()]);
        }
        let found =
            self.store.bodies(select.and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1])).await?;
        Ok(Page::newest_first(found, |memory: &Memory| (memory.created_at, memory.id.as_str())))
    }

    pub(crate) async fn has_memories(self, rings: &[Audience]) -> Result<bool, Problem> {
        let select =
            sql!("SELECT id FROM memories WHERE org = $1", self.org).among("AND ring", rings).and("LIMIT 1", params![]);
        Ok(!self.store.database.fetch_shared(select).await?.is_empty())
    }

    pub(crate) async fn block(self, block: &Block) -> Result<Vec<Memory>, Problem> {
        self.store.bodies(block.in_use(self.org)).await
    }

    /// Their memories, and the edges that they made by hand.
    pub(crate) async fn count_of(self, person: &ActorId) -> Result<u64, Problem> {
        let count = "SELECT (SELECT count(*) FROM memories WHERE org = $1 AND (ring = $2 OR author = $3))
                          + (SELECT count(*) FROM edges WHERE org = $1 AND (ring = $2 OR author = $3) AND memory_id IS NULL) AS n";
        self.store.count(sql!(count, self.org, &Audience::private(person), person)).await
    }

    /// Nothing, unless they have said.
    pub(crate) async fn is_learning(self, person: &ActorId) -> Result<Option<bool>, Problem> {
        let select = sql!("SELECT learning FROM learners WHERE org = $1 AND person = $2", self.org, person);
        self.store
            .database
            .fetch_optional(select)
            .await?
            .map(|row| Ok(row.integer::<i64>("learning")? != 0))
            .transpose()
    }
}

impl Change<'_> {
    pub(crate) async fn memory(&mut self, id: &MemoryId) -> Result<Option<Memory>, Problem> {
        Ok(self.bodies(by_ids(self.org, [id])).await?.pop())
    }

    pub(crate) async fn block(&mut self, block: &Block) -> Result<Vec<Memory>, Problem> {
        self.bodies(block.in_use(self.org)).await
    }

    /// One of its block that says the same, and is in use or proposed.
    pub(crate) async fn twin_of(&mut self, memory: &Memory) -> Result<Option<Memory>, Problem> {
        let same = "AND status IN ('active', 'stale', 'proposed') AND wording = ?";
        Ok(self.bodies(Block::of(memory).select(self.org).and(same, params![&wording(&memory.text)])).await?.pop())
    }

    pub(crate) async fn require_room_in(&mut self, ring: &Audience) -> Result<(), Problem> {
        let count = "SELECT count(*) AS n FROM memories WHERE org = $1 AND ring = $2 AND status IN ('active', 'stale', 'proposed')";
        let count =
            self.tx.fetch_optional(sql!(count, self.org, ring)).await?.map_or(Ok(0), |row| row.integer::<u64>("n"))?;
        let full = || {
            Problem::new(
                Code::TooLarge,
                format!("{ring} has {MAX_IN_RING} memories, which is the limit; forget or archive some"),
            )
        };
        (count < MAX_IN_RING).then_some(()).ok_or_else(full)
    }

    /// Stores it, and brings its entry and its edges into line.
    pub(crate) async fn save_memory(&mut self, memory: &Memory) -> Result<(), Problem> {
        let (Memory { id, source, status, text, labels, .. }, block) = (memory, Block::of(memory));
        let before = self.memory(id).await?;
        let mut row = params![self.org, id, &block.ring, block.kind.to_string(), &block.agent, status.to_string()];
        row.extend(params![
            &source.author,
            source.session_id.as_ref(),
            &wording(text),
            memory.created_at,
            memory.used_at,
            Json(memory)
        ]);
        let replace = "ON CONFLICT (org, id) DO UPDATE SET kind = excluded.kind, agent = excluded.agent, status = excluded.status,
                       author = excluded.author, session_id = excluded.session_id, wording = excluded.wording, used_at = excluded.used_at, body = excluded.body";
        self.run(sql!("INSERT INTO memories VALUES").rows([row]).and(replace, params![])).await?;

        if before.as_ref().and_then(searched) != searched(memory) {
            self.remove_entries(id.as_str()).await?;
            if let Some((shelf, ..)) = searched(memory) {
                let body = Body::Memory { id: id.clone(), text: text.clone(), labels: labels.clone() };
                self.add_entries(&[Entry::new(shelf, id.as_str(), body)]).await?;
                if block.kind != MemoryKind::Fact {
                    self.queue(&Job::Consolidate(block)).await?;
                }
            }
        }
        match before.filter(|before| (before.status, &before.text, &before.labels) != (*status, text, labels)) {
            Some(before) => self.align_edges(&before, memory).await,
            None => Ok(()),
        }
    }

    /// Erases them with their edges and their earlier versions, and returns how many there were in all.
    pub(crate) async fn forget(&mut self, mut ids: Vec<MemoryId>) -> Result<u64, Problem> {
        let mut count = 0;
        for id in &ids {
            self.unmerge(id).await?;
        }
        while let Some(id) = ids.pop() {
            let Some(memory) = self.memory(&id).await? else { continue };
            ids.extend(self.replaced_by(&memory).await?.into_iter().map(|earlier| earlier.id));
            self.erase(&id).await?;
            count += 1;
        }
        Ok(count)
    }

    async fn replaced_by(&mut self, memory: &Memory) -> Result<Vec<Memory>, Problem> {
        let mut named: Vec<Memory> = self.bodies(by_ids(self.org, &memory.replaces)).await?;
        // What a proposal names has not been replaced.
        named.retain(|earlier| {
            earlier.status == MemoryStatus::Superseded && (!memory.tainted || memory.accepted_by.is_some())
        });
        Ok(named)
    }

    async fn erase(&mut self, id: &MemoryId) -> Result<(), Problem> {
        self.run(sql!("DELETE FROM memories WHERE org = $1 AND id = $2", self.org, id)).await?;
        self.remove_entries(id.as_str()).await?;
        self.remove_edges("memory_id = ?", params![id]).await
    }

    /// Erases what a memory was merged into, which still says what it did, and brings the other parts back.
    async fn unmerge(&mut self, id: &MemoryId) -> Result<(), Problem> {
        let (Some(mut part), mut others) = (self.memory(id).await?, Vec::new()) else { return Ok(()) };
        while part.status == MemoryStatus::Superseded {
            let naming = "SELECT body FROM memories WHERE org = $1 AND ring = $2 AND replace(body, $3, '') <> body";
            let naming: Vec<Memory> = self.bodies(sql!(naming, self.org, &part.visibility, &part.id)).await?;
            let is_merger =
                |later: &Memory| later.source.by == MemoryWriter::Consolidator && later.replaces.contains(&part.id);
            let Some(merged) = naming.into_iter().find(is_merger) else { break };
            others.extend(merged.replaces.iter().filter(|other| **other != part.id).cloned());
            self.erase(&merged.id).await?;
            part = merged;
        }
        for other in self.bodies::<Memory>(by_ids(self.org, &others)).await? {
            self.save_memory(&Memory { status: part.status, ..other }).await?;
        }
        Ok(())
    }

    /// Erases some of those that match, and returns how many. What they replaced may be another's, so it takes their place.
    async fn forget_where(&mut self, clause: &'static str, params: Vec<kit::sql::Param>) -> Result<u64, Problem> {
        let select = sql!("SELECT id FROM memories WHERE org = $1 AND", self.org)
            .and(clause, params)
            .and("LIMIT 100", params![]);
        let mut count = 0;
        for row in self.tx.fetch_all(select).await? {
            let id = row.parse("id")?;
            self.unmerge(&id).await?;
            let Some(memory) = self.memory(&id).await? else { continue };
            for earlier in self.replaced_by(&memory).await? {
                self.save_memory(&Memory { status: memory.status, ..earlier }).await?;
            }
            self.erase(&id).await?;
            count += 1;
        }
        Ok(count)
    }

    /// Some of what was learned in a session.
    pub(crate) async fn forget_from(&mut self, session: &SessionId) -> Result<u64, Problem> {
        self.forget_where("session_id = ?", params![session]).await
    }

    /// Some of what is private to a person and, if `everywhere`, of what they have shared.
    pub(crate) async fn forget_of(&mut self, person: &ActorId, everywhere: bool) -> Result<u64, Problem> {
        let (theirs, params) =
            ("(ring = ? OR author = ?)", params![&Audience::private(person), everywhere.then_some(person)]);
        self.remove_edges(theirs, params.clone()).await?;
        self.forget_where(theirs, params).await
    }

    pub(crate) async fn set_learning(&mut self, person: &ActorId, learning: bool) -> Result<(), Problem> {
        let upsert = "INSERT INTO learners VALUES ($1, $2, $3) ON CONFLICT (org, person) DO UPDATE SET learning = excluded.learning";
        self.run(sql!(upsert, self.org, person, learning)).await
    }
}
