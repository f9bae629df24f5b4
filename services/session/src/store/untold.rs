//! What `memory` has yet to be told. It is apart from the outbox, so that an outage of `memory` holds up no wake-up.

use kit::{
    params, sql,
    sql::{Json, Transaction},
};
use schemas::{OrgId, Problem, SessionId, memory::PastTurn};

use super::{OrgStore, Store};

/// `untold_sessions` starts with those that are older than `memory`.
pub(super) const MIGRATION: &str = "
CREATE TABLE untold_turns (
    org TEXT NOT NULL, id TEXT NOT NULL, session_id TEXT NOT NULL, ended_at BIGINT NOT NULL, turn TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX untold_turns_by_time ON untold_turns (ended_at);
CREATE TABLE untold_sessions (org TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (org, id));
INSERT INTO untold_sessions SELECT org, id FROM sessions WHERE parent_task IS NULL";

pub(super) async fn put(tx: &mut Transaction, turns: &[(&OrgId, &PastTurn)]) -> Result<(), Problem> {
    let rows =
        turns.iter().map(|&(org, turn)| params![org, &turn.task_id, &turn.session_id, turn.ended_at, Json(turn)]);
    tx.execute(sql!("INSERT INTO untold_turns VALUES").rows(rows).and("ON CONFLICT DO NOTHING", params![]))
        .await
        .map(drop)
}

impl Store {
    /// The oldest, and some more of its organisation's.
    pub(crate) async fn untold_turns(&self, limit: usize) -> Result<Option<(OrgId, Vec<PastTurn>)>, Problem> {
        let select = "SELECT org, turn FROM untold_turns WHERE org || '' = (SELECT org FROM untold_turns ORDER BY ended_at LIMIT 1)
                      ORDER BY ended_at LIMIT $1";
        let rows = self.database.fetch_all(sql!(select, limit)).await?;
        let turns = rows.iter().map(|row| row.json("turn")).collect::<Result<_, _>>()?;
        rows.first().map(|first| Ok((first.parse("org")?, turns))).transpose()
    }

    pub(crate) async fn untold_session(&self) -> Result<Option<(OrgId, SessionId)>, Problem> {
        let row = self.database.fetch_optional(sql!("SELECT org, id FROM untold_sessions LIMIT 1")).await?;
        row.map(|row| Ok((row.parse("org")?, row.parse("id")?))).transpose()
    }
}

impl OrgStore<'_> {
    pub(crate) async fn strike_told(self, turns: &[PastTurn]) -> Result<(), Problem> {
        let delete = sql!("DELETE FROM untold_turns WHERE org = $1", self.org)
            .among("AND id", turns.iter().map(|turn| &turn.task_id));
        self.store.database.execute(delete).await.map(drop)
    }

    pub(crate) async fn strike_told_session(self, id: &SessionId) -> Result<(), Problem> {
        self.store
            .database
            .execute(sql!("DELETE FROM untold_sessions WHERE org = $1 AND id = $2", self.org, id))
            .await
            .map(drop)
    }
}
