//! All of this service's SQL. What a platform or a person chose is stored as a digest or inside JSON.

mod items;
mod links;

use std::time::Duration;

pub(crate) use items::{Entry, Item, ItemId};
use kit::{
    outbox, sql,
    sql::{Database, Json, Row, Transaction},
};
pub(crate) use links::{Conversation, Guesses, Link, Offer};
use schemas::{Context, InstanceId, OrgId, Problem, Timestamp, gateways::BotStatus};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const MIGRATIONS: &[&str] = &[outbox::MIGRATION, BOTS, items::TABLE, links::TABLES];

const BOTS: &str = "
CREATE TABLE bots (
    bot TEXT PRIMARY KEY, holder TEXT, lease_until BIGINT NOT NULL, is_paused BIGINT NOT NULL, seq BIGINT NOT NULL,
    health TEXT NOT NULL, resume TEXT NOT NULL);";

/// How long the key of a settled item is kept, and so how late a redelivery can be and still be known.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// The places in a queue that one transaction may take.
const BLOCK: i64 = 1 << 20;

pub(crate) struct Store(pub(crate) Database);

/// One bot's rows.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    database: &'a Database,
    org: &'a OrgId,
    bot: &'a str,
}

/// The rows of one organisation that a caller sees.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    database: &'a Database,
    viewer: &'a Context,
}

/// A transaction on one bot's rows. They take turns.
pub(crate) struct Change<'a> {
    tx: Transaction,
    org: &'a OrgId,
    bot: &'a str,
    seq: i64,
    made: Made,
}

#[derive(Default)]
pub(crate) struct Made {
    pub(crate) has_notes: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) status: BotStatus,
    pub(crate) account: Option<String>,
    pub(crate) trouble: Option<String>,
}

const UNTRIED: Health = Health { status: BotStatus::Connecting, account: None, trouble: None };

pub(crate) struct Standing {
    pub(crate) is_held: bool,
    pub(crate) is_paused: bool,
    pub(crate) health: Health,
}

impl Store {
    pub(crate) fn of_bot<'a>(&'a self, org: &'a OrgId, bot: &'a str) -> Rows<'a> {
        Rows { database: &self.0, org, bot }
    }

    pub(crate) fn seen_by<'a>(&'a self, viewer: &'a Context) -> View<'a> {
        View { database: &self.0, viewer }
    }
}

impl<'a> Rows<'a> {
    pub(crate) async fn register(self) -> Result<(), Problem> {
        let insert = "INSERT INTO bots VALUES ($1, NULL, 0, 0, 0, $2, 'null') ON CONFLICT DO NOTHING";
        self.database.execute(sql!(insert, self.bot, Json(&UNTRIED))).await.map(drop)
    }

    /// With a holder, it fails unless that replica is still the one.
    pub(crate) async fn change(self, holder: Option<&InstanceId>) -> Result<Change<'a>, Problem> {
        let mut tx = self.database.begin().await?;
        // The update is also the lock, which a takeover waits for.
        let update = "UPDATE bots SET seq = seq + $1 WHERE bot = $2 AND (holder = $3 OR $4 = 1) RETURNING seq";
        let row = tx.fetch_optional(sql!(update, BLOCK, self.bot, holder, holder.is_none())).await?;
        let seq = row.ok_or_else(|| Problem::unavailable("another replica holds the bot"))?.integer("seq")?;
        Ok(Change { tx, org: self.org, bot: self.bot, seq, made: Made::default() })
    }

    /// Takes or renews the lease, and returns whether `holder` has it.
    pub(crate) async fn claim(self, holder: &InstanceId, until: Timestamp) -> Result<bool, Problem> {
        let update =
            "UPDATE bots SET health = CASE WHEN holder = $1 THEN health ELSE $2 END, holder = $1, lease_until = $3
                      WHERE bot = $4 AND (holder = $1 OR lease_until < $5)";
        Ok(self.database.execute(sql!(update, holder, Json(&UNTRIED), until, self.bot, Timestamp::now())).await? > 0)
    }

    pub(crate) async fn release(self, holder: &InstanceId) -> Result<(), Problem> {
        let update = "UPDATE bots SET holder = NULL, lease_until = 0 WHERE bot = $1 AND holder = $2";
        self.database.execute(sql!(update, self.bot, holder)).await.map(drop)
    }

    pub(crate) async fn set_health(self, holder: &InstanceId, health: &Health) -> Result<(), Problem> {
        let update = "UPDATE bots SET health = $1 WHERE bot = $2 AND holder = $3 AND health <> $1";
        self.database.execute(sql!(update, Json(health), self.bot, holder)).await.map(drop)
    }

    async fn row(self) -> Result<Row, Problem> {
        let row = self.database.fetch_optional(sql!("SELECT * FROM bots WHERE bot = $1", self.bot)).await?;
        row.ok_or_else(|| Problem::not_found("bot", self.bot))
    }

    pub(crate) async fn standing(self) -> Result<Standing, Problem> {
        let row = self.row().await?;
        Ok(Standing {
            is_held: row.time("lease_until")? > Timestamp::now(),
            is_paused: row.integer::<i64>("is_paused")? != 0,
            health: row.json("health")?,
        })
    }

    /// Above the place of every item so far, and below that of any to come.
    pub(crate) async fn position(self) -> Result<i64, Problem> {
        Ok(self.row().await?.integer::<i64>("seq")? + BLOCK - 1)
    }

    pub(crate) async fn cursor(self) -> Result<Value, Problem> {
        self.row().await?.json("resume")
    }

    pub(crate) async fn prune(self) -> Result<(), Problem> {
        let delete = "DELETE FROM items WHERE bot = $1 AND record IS NULL AND stored_at < $2";
        self.database.execute(sql!(delete, self.bot, Timestamp::now() - KEPT_FOR)).await.map(drop)
    }
}

impl Change<'_> {
    pub(crate) async fn set_cursor(&mut self, cursor: &Value) -> Result<(), Problem> {
        self.tx.execute(sql!("UPDATE bots SET resume = $1 WHERE bot = $2", Json(cursor), self.bot)).await.map(drop)
    }

    /// Returns whether that is a change.
    pub(crate) async fn set_paused(&mut self, is_paused: bool) -> Result<bool, Problem> {
        let update = "UPDATE bots SET is_paused = $1 WHERE bot = $2 AND is_paused <> $1";
        Ok(self.tx.execute(sql!(update, is_paused, self.bot)).await? > 0)
    }

    pub(crate) async fn audit<'f>(
        &mut self,
        context: &Context,
        action: &str,
        facts: impl IntoIterator<Item = (&'f str, String)>,
    ) -> Result<(), Problem> {
        self.made.has_notes = true;
        kit::audit::note(&mut self.tx, context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<Made, Problem> {
        self.tx.commit().await.map(|()| self.made)
    }
}
