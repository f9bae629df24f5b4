//! The audit log is the notes of the system chain, read through an index that leaves out its checkpoints.

use kit::sql;
use schemas::{Problem, page::PAGE_SIZE};

use super::{Reader, Stored, browse::stored};

/// A query must spell the condition as this does, or neither database uses the index.
pub(super) const MIGRATION: &str = r#"
CREATE INDEX receipts_of_audit ON receipts (org, seq) WHERE chain = 'system' AND line LIKE '%"kind":"note"%';"#;

/// The organisation is given as a range. With `org = $1`, SQLite prefers the chains' key, and reads every checkpoint.
pub(super) const NOTES_BEFORE: &str = r#"
SELECT serial, chain, seq, line FROM receipts
WHERE chain = 'system' AND line LIKE '%"kind":"note"%' AND org >= $1 AND (org, seq) < ($2, $3)
ORDER BY org DESC, seq DESC LIMIT $4"#;

impl Reader<'_> {
    /// Some pages' worth of the notes before `seq`, newest first.
    pub(crate) async fn notes_before(&self, seq: u64) -> Result<Vec<Stored>, Problem> {
        let select = sql!(NOTES_BEFORE, self.org, self.org, seq, 5 * PAGE_SIZE);
        self.database.fetch_all(select).await?.iter().map(stored).collect()
    }
}
