//! Reading receipts backwards. It needs no index beyond the two keys of `receipts`, so browsing costs a write nothing.

use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{CallId, Problem, SessionId, page::PAGE_SIZE};

use super::Reader;
use crate::ledger::Entry;

pub(crate) struct Stored {
    pub serial: u64,
    pub chain: String,
    pub seq: u64,
    pub line: String,
}

/// A position is a `seq` in one chain, or a `serial` in all of them.
impl Reader<'_> {
    pub(crate) async fn session_of(&self, call: &CallId) -> Result<Option<SessionId>, Problem> {
        let select = sql!("SELECT entry FROM calls WHERE org = $1 AND id = $2", self.org, call);
        self.database
            .fetch_optional(self.visible(select))
            .await?
            .map(|row| Ok(row.json::<Entry>("entry")?.session))
            .transpose()
    }

    pub(crate) async fn last_position(&self, chain: Option<&str>) -> Result<u64, Problem> {
        let select = match chain {
            Some(chain) => sql!("SELECT max(seq) AS last FROM receipts WHERE org = $1 AND chain = $2", self.org, chain),
            None => sql!("SELECT max(serial) AS last FROM receipts WHERE org = $1", self.org),
        };
        let last = self.database.fetch_optional(select).await?.map(|row| row.optional("last", Row::integer));
        Ok(last.transpose()?.flatten().unwrap_or(0))
    }

    /// A page and one more of the receipts in `after + 1..=last` whose lines hold all of `texts`, newest first.
    pub(crate) async fn search(
        &self,
        chain: Option<&str>,
        after: u64,
        last: u64,
        texts: &[String],
    ) -> Result<Vec<Stored>, Problem> {
        // `LIKE` ignores case in SQLite alone, and the two databases share no function that finds a text.
        let holding = |select: Statement, text| select.and("AND replace(line, ?, '') <> line", params![text]);
        let select = sql!("SELECT serial, chain, seq, line FROM receipts WHERE org = $1", self.org);
        let mut select = texts.iter().fold(select, holding);
        if self.viewer.is_some_and(|viewer| viewer.circles().is_some()) {
            let chain = "AND EXISTS (SELECT 1 FROM chains c WHERE c.org = receipts.org AND c.chain = receipts.chain";
            select = self.visible(select.and(chain, params![])).and(")", params![]);
        }
        let select = match chain {
            Some(chain) => {
                select.and("AND chain = ? AND seq > ? AND seq <= ? ORDER BY seq DESC", params![chain, after, last])
            }
            None => select.and("AND serial > ? AND serial <= ? ORDER BY serial DESC", params![after, last]),
        };
        self.database.fetch_all(select.and("LIMIT ?", params![PAGE_SIZE + 1])).await?.iter().map(stored).collect()
    }
}

pub(super) fn stored(row: &Row) -> Result<Stored, Problem> {
    let (serial, seq) = (row.integer("serial")?, row.integer("seq")?);
    Ok(Stored { serial, chain: row.text("chain")?, seq, line: row.text("line")? })
}
