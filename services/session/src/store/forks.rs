//! Where sessions came from, and where they went.

use kit::{
    params, sql,
    sql::{Json, Param},
};
use schemas::{Problem, SessionId, session::SessionSummary};

use super::OrgStore;

pub(super) const MIGRATION: &str = "
ALTER TABLE sessions ADD COLUMN origin TEXT;
ALTER TABLE sessions ADD COLUMN moved_to TEXT;
ALTER TABLE sessions ADD COLUMN parent_task TEXT";

pub(super) fn columns(session: &SessionSummary) -> Vec<Param> {
    let origin = session.origin.as_ref().map_or(Param::Text(None), |origin| Json(origin).into());
    params![origin, session.moved_to.as_ref(), session.parent_task.as_ref()]
}

impl OrgStore<'_> {
    /// The session in which the conversation goes on. It has a row, so its log has begun.
    pub(crate) async fn latest(self, session: SessionSummary) -> Result<SessionId, Problem> {
        if session.moved_to.is_none() {
            return Ok(session.id);
        }
        let select = "WITH RECURSIVE moves (id, moved_to, depth) AS (
                          SELECT id, moved_to, 0 FROM sessions WHERE org = $1 AND id = $2
                          UNION ALL
                          SELECT s.id, s.moved_to, m.depth + 1
                          FROM moves m JOIN sessions s ON s.org = $1 AND s.id = m.moved_to)
                      SELECT id FROM moves ORDER BY depth DESC LIMIT 1";
        let last = self.store.database.fetch_optional(sql!(select, self.org, &session.id)).await?;
        last.map_or(Ok(session.id), |row| row.parse("id"))
    }
}
