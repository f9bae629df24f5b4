//! Vectors, and how far each index has followed their changes.

use base64::{Engine, prelude::BASE64_STANDARD};
use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{OrgId, Problem};

use super::{Body, Change, Job, OrgStore, ROWS_PER_STATEMENT, Store};
use crate::index::{Revised, VectorChange};

/// A `vector` is little-endian `f32`s in Base64. A removed one leaves its row behind with none, for indexes to follow.
/// A cursor's `target` names the index that it belongs to, and the model.
pub(super) const MIGRATION: &str = "
CREATE TABLE vectors (
    entry BIGINT PRIMARY KEY, revision BIGINT NOT NULL, org TEXT NOT NULL, shelf TEXT NOT NULL, model TEXT NOT NULL, vector TEXT);
CREATE INDEX vectors_by_revision ON vectors (revision);
CREATE TABLE cursors (name TEXT PRIMARY KEY, target TEXT NOT NULL, revision BIGINT NOT NULL)";

pub(super) const CHANGES_AT_ONCE: usize = 256;

/// An entry's id, its shelf and its vector.
type Placed = (i64, String, Option<Vec<f32>>);

/// What waits to be swept may have had another label.
const IS_WANTED: &str = "AND NOT EXISTS (SELECT 1 FROM hidden h WHERE h.source = entries.source AND h.retired = 1)";

/// With a plain `org`, SQLite reads every entry, each past turn too, to have them in that order.
pub(super) const ORGS: &str = "SELECT DISTINCT org || '' AS org FROM entries WHERE";

pub(super) fn lacking(select: Statement, model: &str) -> Statement {
    // Two ranges, which the index serves where `<>` would not.
    select.and("(model < ? OR model > ?)", params![model, model])
}

impl Store {
    /// A vector of another model counts as removed.
    pub(crate) async fn vector_changes(&self, model: &str, after: i64) -> Result<Revised<VectorChange>, Problem> {
        let select =
            sql!("SELECT * FROM vectors WHERE revision > $1 ORDER BY revision LIMIT $2", after, CHANGES_AT_ONCE);
        let read = |row: &Row| {
            let stored = if row.text("model")? == model { row.optional("vector", Row::text)? } else { None };
            let bytes = stored.map(|text| BASE64_STANDARD.decode(text)).transpose().map_err(Problem::internal)?;
            let vector = bytes.map(|bytes| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect());
            let (entry, org, shelf) = (row.integer("entry")?, row.parse("org")?, row.text("shelf")?);
            Ok((row.integer("revision")?, VectorChange { entry, org, shelf, vector }))
        };
        self.database.fetch_all(select).await?.iter().map(read).collect()
    }

    pub(crate) async fn has_vectors(&self, model: &str) -> Result<bool, Problem> {
        let select = sql!("SELECT entry AS n FROM vectors WHERE model = $1 AND vector IS NOT NULL LIMIT 1", model);
        Ok(self.count(select).await? > 0)
    }

    pub(crate) async fn orgs_lacking(&self, model: &str) -> Result<Vec<OrgId>, Problem> {
        let select = lacking(sql!(ORGS), model);
        self.database.fetch_all(select).await?.iter().map(|row| row.parse("org")).collect()
    }

    /// Nothing, if it was following another target.
    pub(crate) async fn cursor(&self, name: &str, target: &str) -> Result<Option<i64>, Problem> {
        let select = sql!("SELECT revision FROM cursors WHERE name = $1 AND target = $2", name, target);
        self.database.fetch_optional(select).await?.map(|row| row.integer("revision")).transpose()
    }

    pub(crate) async fn start_cursor(&self, name: &str, target: &str) -> Result<(), Problem> {
        let upsert = "INSERT INTO cursors VALUES ($1, $2, 0) ON CONFLICT (name) DO UPDATE SET target = excluded.target, revision = 0";
        self.database.execute(sql!(upsert, name, target)).await.map(drop)
    }

    pub(crate) async fn move_cursor(&self, name: &str, from: i64, to: i64) -> Result<(), Problem> {
        self.database
            .execute(sql!("UPDATE cursors SET revision = $1 WHERE name = $2 AND revision = $3", to, name, from))
            .await
            .map(drop)
    }

    /// Stores vectors that belong to no entry, for a benchmark.
    pub async fn load_vectors(&self, org: &OrgId, model: &str, vectors: Vec<Placed>) -> Result<(), Problem> {
        let mut change = self.of(org).change().await?;
        change.write_vectors(model, vectors).await?;
        change.commit().await
    }
}

impl OrgStore<'_> {
    /// Entries with no vector of this model: of one source, or else the newest.
    pub(crate) async fn unembedded(
        self,
        model: &str,
        source: Option<&str>,
        limit: usize,
    ) -> Result<Vec<(i64, Body)>, Problem> {
        let select = || sql!("SELECT id, body FROM entries WHERE org = $1 AND", self.org);
        let wanted = match source {
            Some(source) => vec![select().and("source = ? AND model || '' <> ?", params![source, model])],
            None => vec![
                select().and("model = ''", params![]).and(IS_WANTED, params![]).and("ORDER BY id DESC", params![]),
                sql!("SELECT id, body FROM entries WHERE org || '' = $1 AND model < $2", self.org, model)
                    .and(IS_WANTED, params![]),
                sql!("SELECT id, body FROM entries WHERE org || '' = $1 AND model > $2", self.org, model)
                    .and(IS_WANTED, params![]),
            ],
        };
        for select in wanted {
            let rows = self.store.database.fetch_all(select.and("LIMIT ?", params![limit])).await?;
            if !rows.is_empty() {
                return rows.iter().map(|row| Ok((row.integer("id")?, row.json("body")?))).collect();
            }
        }
        Ok(Vec::new())
    }

    pub(crate) async fn count_unembedded(self, model: &str) -> Result<u64, Problem> {
        self.store
            .count(lacking(sql!("SELECT count(*) AS n FROM entries WHERE org || '' = $1 AND", self.org), model))
            .await
    }
}

impl Change<'_> {
    /// An entry that gets no vector is not tried again with this model. One that has gone meanwhile is passed over.
    pub(crate) async fn put_vectors(
        &mut self,
        model: &str,
        mut vectors: Vec<(i64, Option<Vec<f32>>)>,
    ) -> Result<(), Problem> {
        let update = sql!("UPDATE entries SET model = $1", model).among("WHERE id", vectors.iter().map(|(id, _)| *id));
        let mut placed = Vec::new();
        for row in self.tx.fetch_all(update.and("RETURNING id, shelf", params![])).await? {
            let id = row.integer("id")?;
            let vector = vectors.iter_mut().find(|(entry, _)| *entry == id).and_then(|(_, vector)| vector.take());
            placed.push((id, row.text("shelf")?, vector));
        }
        self.write_vectors(model, placed).await
    }

    pub(super) async fn write_vectors(&mut self, model: &str, vectors: Vec<Placed>) -> Result<(), Problem> {
        if vectors.is_empty() {
            return Ok(());
        }
        let encode =
            |vector: Vec<f32>| BASE64_STANDARD.encode(Vec::from_iter(vector.into_iter().flat_map(f32::to_le_bytes)));
        let rows = self.numbers(vectors.len()).await?.zip(vectors);
        let rows = rows.map(|(revision, (entry, shelf, vector))| {
            params![entry, revision, self.org, shelf, model, vector.map(encode)]
        });
        let replace = "ON CONFLICT (entry) DO UPDATE SET revision = excluded.revision, model = excluded.model, vector = excluded.vector";
        for rows in Vec::from_iter(rows).chunks(ROWS_PER_STATEMENT) {
            self.run(sql!("INSERT INTO vectors VALUES").rows(rows.to_vec()).and(replace, params![])).await?;
        }
        self.queue(&Job::Follow).await
    }

    /// Has the outside indexes filled afresh, and entries that were refused a vector tried again.
    pub(crate) async fn start_indexes_over(&mut self) -> Result<(), Problem> {
        self.run(sql!("DELETE FROM cursors")).await?;
        self.run(sql!("UPDATE entries SET model = '' WHERE id IN (SELECT entry FROM vectors WHERE vector IS NULL)"))
            .await?;
        self.queue(&Job::Follow).await
    }
}
