//! Each long session's latest checkpoint.

use kit::{sql, sql::Transaction};
use schemas::{FORMAT, OrgId, Problem, SessionId};

use super::{OrgStore, Snapshot};

pub(super) const MIGRATION: &str = "
CREATE TABLE checkpoints (
    org TEXT NOT NULL, id TEXT NOT NULL, version BIGINT NOT NULL, written_by TEXT NOT NULL, state TEXT NOT NULL,
    PRIMARY KEY (org, id))";

pub(crate) struct Checkpoint {
    pub(crate) state: String,
    /// The tasks that it leaves out. Their rows are then what tells a repeat of one from a new task.
    pub(crate) forgotten: Box<Snapshot>,
}

/// Another release may fold the same log into another state.
fn this_release() -> String {
    format!("{}/{FORMAT}", env!("CARGO_PKG_VERSION"))
}

pub(super) async fn put(
    tx: &mut Transaction,
    org: &OrgId,
    id: &SessionId,
    checkpoint: &Checkpoint,
) -> Result<(), Problem> {
    let upsert = "INSERT INTO checkpoints VALUES ($1, $2, $3, $4, $5) ON CONFLICT (org, id) DO UPDATE
                  SET version = excluded.version, written_by = excluded.written_by, state = excluded.state
                  WHERE excluded.version > checkpoints.version";
    tx.execute(sql!(upsert, org, id, checkpoint.forgotten.version, this_release(), &checkpoint.state)).await.map(drop)
}

impl OrgStore<'_> {
    pub(crate) async fn checkpoint(self, id: &SessionId) -> Result<Option<String>, Problem> {
        let select = "SELECT state FROM checkpoints WHERE org = $1 AND id = $2 AND written_by = $3";
        let row = self.store.database.fetch_optional(sql!(select, self.org, id, this_release())).await?;
        row.map(|row| row.text("state")).transpose()
    }
}
