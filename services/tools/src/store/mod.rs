//! All of this service's SQL.

mod artifacts;
mod pins;

pub(crate) use artifacts::Holder;
use kit::{sql, sql::Database};
pub(crate) use pins::Pin;
use schemas::{OrgId, Problem};

pub const MIGRATIONS: &[&str] = &[
    "CREATE TABLE volumes (org TEXT PRIMARY KEY, id TEXT NOT NULL)",
    artifacts::TABLES,
    artifacts::INHERITANCES,
    artifacts::RINGS,
    kit::outbox::MIGRATION,
    kit::vault::MIGRATION,
    pins::TABLES,
];

#[derive(Clone)]
pub(crate) struct Store(pub(crate) Database);

impl Store {
    /// Records `own` if no volume is on record, or if `replaces` is. Returns the one that is on record then.
    pub(crate) async fn settle_volume(&self, own: &str, replaces: Option<&str>) -> Result<String, Problem> {
        let upsert = "INSERT INTO volumes VALUES ($1, $2) ON CONFLICT (org)
                      DO UPDATE SET id = CASE WHEN volumes.id = $3 THEN excluded.id ELSE volumes.id END RETURNING id";
        let mut tx = self.0.begin().await?;
        let row = tx.fetch_optional(sql!(upsert, &OrgId::default(), own, replaces)).await?;
        tx.commit().await?;
        row.ok_or_else(|| Problem::internal("an upsert returned no row"))?.text("id")
    }
}
