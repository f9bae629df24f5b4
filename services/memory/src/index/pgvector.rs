//! Vectors in PostgreSQL's pgvector, searched exactly or through HNSW.

use async_trait::async_trait;
use kit::{
    params, sql,
    sql::{Database, Transaction},
};
use schemas::{OrgId, Problem};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::{Mirror, Probe, VectorChange, VectorIndex, key, outage};

/// A service's role has only its own schema on its path.
const FIND_EXTENSION: &str =
    "SELECT set_config('search_path', current_setting('search_path') || ', ' || extnamespace::regnamespace, true)
                              FROM pg_extension WHERE extname = 'vector'";
const CREATE: &str = "DO $$ BEGIN
    EXECUTE format('CREATE TABLE IF NOT EXISTS chancery_vectors (entry BIGINT PRIMARY KEY, shelf TEXT NOT NULL, embedding vector(%s) NOT NULL)',
                   current_setting('chancery.dimensions')::int);
    CREATE INDEX IF NOT EXISTS chancery_vectors_by_shelf ON chancery_vectors (shelf);
END $$";
const CREATE_HNSW: &str =
    "CREATE INDEX IF NOT EXISTS chancery_vectors_near ON chancery_vectors USING hnsw (embedding vector_ip_ops)";
/// The scan goes on until it has enough rows of the shelves.
const SCAN_ON: &str =
    "SELECT set_config('hnsw.iterative_scan', 'strict_order', true), set_config('hnsw.ef_search', '100', true)";

pub struct Pgvector {
    url: SecretString,
    database: OnceCell<Database>,
    is_approximate: bool,
}

impl Pgvector {
    pub fn at(url: SecretString, is_approximate: bool) -> Self {
        Self { url, database: OnceCell::new(), is_approximate }
    }

    pub(super) fn within(database: Database, is_approximate: bool) -> Self {
        Self { url: SecretString::default(), database: database.into(), is_approximate }
    }

    async fn begin(&self) -> Result<Transaction, Problem> {
        let connected = self.database.get_or_try_init(|| Database::postgres(self.url.expose_secret())).await;
        let mut tx = connected.map_err(|error| outage("pgvector", error))?.begin().await?;
        let missing = || outage("pgvector", "its database lacks the extension; run `CREATE EXTENSION vector` there");
        tx.fetch_optional(sql!(FIND_EXTENSION)).await?.ok_or_else(missing)?;
        Ok(tx)
    }
}

async fn has_table(tx: &mut Transaction) -> Result<bool, Problem> {
    Ok(tx.fetch_optional(sql!("SELECT 1 WHERE to_regclass('chancery_vectors') IS NOT NULL")).await?.is_some())
}

#[async_trait]
impl VectorIndex for Pgvector {
    async fn nearest(
        &self,
        org: &OrgId,
        shelves: &[String],
        query: &Probe,
        limit: usize,
    ) -> Result<Vec<(i64, f32)>, Problem> {
        let mut tx = self.begin().await?;
        if !has_table(&mut tx).await? {
            return Ok(Vec::new());
        }
        if self.is_approximate {
            tx.execute(sql!(SCAN_ON)).await?;
        }
        let select = "SELECT entry, (distance * -1e6)::bigint AS millionths FROM (
                      SELECT entry, embedding <#> (SELECT $1::text::vector) AS distance FROM chancery_vectors";
        let select = sql!(select, format!("{:?}", query.vector))
            .among("WHERE shelf", shelves.iter().map(|shelf| key(org, shelf)));
        let rows =
            tx.fetch_all(select.and("ORDER BY distance LIMIT ?) AS nearest ORDER BY distance", params![limit])).await?;
        rows.iter().map(|row| Ok((row.integer("entry")?, row.integer::<i32>("millionths")? as f32 / 1e6))).collect()
    }
}

#[async_trait]
impl Mirror<VectorChange> for Pgvector {
    async fn is_filled(&self) -> Result<bool, Problem> {
        let mut tx = self.begin().await?;
        Ok(has_table(&mut tx).await?
            && tx.fetch_optional(sql!("SELECT entry FROM chancery_vectors LIMIT 1")).await?.is_some())
    }

    async fn clear(&self) -> Result<(), Problem> {
        let mut tx = self.begin().await?;
        tx.execute(sql!("DROP TABLE IF EXISTS chancery_vectors")).await?;
        tx.commit().await
    }

    async fn apply(&self, changes: &[VectorChange]) -> Result<(), Problem> {
        let mut tx = self.begin().await?;
        let dimensions = changes.iter().find_map(|change| Some(change.vector.as_ref()?.len()));
        if !has_table(&mut tx).await? {
            let Some(dimensions) = dimensions else { return Ok(()) };
            tx.execute(sql!("SELECT set_config('chancery.dimensions', $1, true)", dimensions.to_string())).await?;
            tx.execute(sql!(CREATE)).await?;
            if self.is_approximate {
                tx.execute(sql!(CREATE_HNSW)).await?;
            }
        }
        tx.execute(
            sql!("DELETE FROM chancery_vectors").among("WHERE entry", changes.iter().map(|change| change.entry)),
        )
        .await?;
        if dimensions.is_some() {
            let row = |change: &VectorChange| {
                Some(params![change.entry, key(&change.org, &change.shelf), format!("{:?}", change.vector.as_ref()?)])
            };
            let insert = sql!("INSERT INTO chancery_vectors SELECT entry, shelf, embedding::vector FROM (VALUES")
                .rows(changes.iter().filter_map(row));
            tx.execute(insert.and(") AS new (entry, shelf, embedding)", params![])).await?;
        }
        tx.commit().await
    }
}
