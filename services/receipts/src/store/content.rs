//! The calls' arguments and results: reading them for a simulation or a proof, and erasing them.

use kit::{params, sql, sql::Param};
use schemas::{
    CallId, OrgId, Page, Problem,
    policy::{ListPastCalls, PastCall},
};
use serde_json::Value;

use super::{Reader, Store, entry};
use crate::ledger::Content;

const PAST_CALLS: usize = 100;
const IDS_PER_STATEMENT: usize = 256;

impl Reader<'_> {
    pub(crate) async fn past_calls(&self, filter: &ListPastCalls) -> Result<Page<PastCall>, Problem> {
        let (time, id) = filter.page.before()?;
        let select = sql!(
            "SELECT entry, CAST(NULL AS TEXT) AS content, arguments FROM calls WHERE org = $1 AND arguments IS NOT NULL",
            self.org
        );
        let select = match &filter.call_id {
            Some(id) => select.and("AND id = ?", params![id]),
            None => select.and(
                "AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?",
                params![time, id, PAST_CALLS + 1],
            ),
        };
        let rows = self.database.fetch_all(select).await?;
        let calls =
            rows.iter().map(|row| Ok(entry(row)?.into_past(row.json("arguments")?))).collect::<Result<_, Problem>>()?;
        Ok(Page::of_size(PAST_CALLS, calls, |call: &PastCall| (call.at, call.id.as_str())))
    }

    /// With its arguments, unless it has been erased.
    pub(crate) async fn content(&self, id: &CallId) -> Result<Option<(Content, Value)>, Problem> {
        let select = "SELECT content, arguments FROM calls WHERE org = $1 AND id = $2 AND arguments IS NOT NULL";
        let row = self.database.fetch_optional(sql!(select, self.org, id)).await?;
        row.map(|row| Ok((row.json("content")?, row.json("arguments")?))).transpose()
    }
}

impl Store {
    pub(crate) async fn erase(&self, org: &OrgId, calls: &[CallId]) -> Result<(), Problem> {
        for calls in calls.chunks(IDS_PER_STATEMENT) {
            let (mut tx, ids) = (self.lock(&[org].into()).await?, Vec::from_iter(calls.iter().map(Param::from)));
            let update = sql!("UPDATE calls SET content = NULL, arguments = NULL WHERE org = $1 AND id IN", org);
            tx.execute(update.rows([ids.clone()])).await?;
            tx.execute(sql!("DELETE FROM questions WHERE org = $1 AND call_id IN", org).rows([ids])).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
