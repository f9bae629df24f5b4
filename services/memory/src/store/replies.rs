//! What each call of the `memory` tool was told, so that a repeat of it changes nothing.

use kit::sql;
use schemas::{CallId, Problem, Timestamp};

use super::{Change, Store};

pub(super) const MIGRATION: &str = "
    CREATE TABLE replies (org TEXT NOT NULL, call TEXT NOT NULL, reply TEXT NOT NULL, created_at BIGINT NOT NULL, PRIMARY KEY (org, call))";

impl Store {
    pub(crate) async fn remove_replies(&self, before: Timestamp) -> Result<(), Problem> {
        self.database.execute(sql!("DELETE FROM replies WHERE created_at < $1", before)).await.map(drop)
    }
}

impl Change<'_> {
    pub(crate) async fn reply_to(&mut self, call: &CallId) -> Result<Option<String>, Problem> {
        let select = sql!("SELECT reply FROM replies WHERE org = $1 AND call = $2", self.org, call);
        self.tx.fetch_optional(select).await?.map(|row| row.text("reply")).transpose()
    }

    pub(crate) async fn save_reply(&mut self, call: &CallId, reply: &str) -> Result<(), Problem> {
        self.run(sql!("INSERT INTO replies VALUES ($1, $2, $3, $4)", self.org, call, reply, Timestamp::now())).await
    }
}
