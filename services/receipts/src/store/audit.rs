//! The audit log is the notes of the system chain, read through an index that leaves out its checkpoints.

use kit::{params, sql};
use schemas::{Problem, page::PAGE_SIZE};

use super::{Reader, Stored, browse::stored};

/// A query must spell the condition as this does, or neither database uses the index.
pub(super) const MIGRATION: &str = r#"
CREATE INDEX receipts_of_audit ON receipts (org, seq) WHERE chain = 'system' AND line LIKE '%"kind":"note"%';"#;

impl Reader<'_> {
    /// Some pages' worth of the notes before `seq`, newest first.
    pub(crate) async fn notes_before(&self, seq: u64) -> Result<Vec<Stored>, Problem> {
        let select = r#"SELECT serial, chain, seq, line FROM receipts
                        WHERE org = $1 AND chain = 'system' AND line LIKE '%"kind":"note"%' AND seq < $2"#;
        let select = sql!(select, self.org, seq).and("ORDER BY seq DESC LIMIT ?", params![5 * PAGE_SIZE]);
        self.database.fetch_all(select).await?.iter().map(stored).collect()
    }
}
