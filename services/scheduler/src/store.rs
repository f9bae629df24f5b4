//! All of this service's SQL. One lock orders an organisation's changes, and work that is under way is leased.

mod notices;
mod parcels;
mod runs;
mod schedules;
mod watches;

use kit::{
    audit, outbox, params, sql,
    sql::{Database, Row, Statement, Transaction},
    vault,
};
use schemas::{Context, OrgId, PageRequest, Problem, ScheduleId, Timestamp, page::PAGE_SIZE};
pub(crate) use watches::Watch;

use crate::crew::Room;

pub const MIGRATIONS: &[&str] = &[
    outbox::MIGRATION,
    vault::MIGRATION,
    schedules::TABLE,
    runs::TABLES,
    watches::TABLE,
    notices::TABLE,
    parcels::TABLE,
];

/// Rows in one statement.
const BATCH: usize = 500;

pub(crate) struct Store(pub(crate) Database);

/// The rows that one caller sees.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    database: &'a Database,
    viewer: &'a Context,
}

pub(crate) struct Change {
    tx: Transaction,
    org: OrgId,
    made: Made,
}

/// What a change has made work for.
#[derive(Default)]
pub(crate) struct Made {
    pub(crate) firings: bool,
    pub(crate) runs: bool,
    pub(crate) looks: bool,
    pub(crate) parcels: bool,
    pub(crate) notes: bool,
}

impl Store {
    pub(crate) fn seen_by<'a>(&'a self, viewer: &'a Context) -> View<'a> {
        View { database: &self.0, viewer }
    }

    pub(crate) async fn change(&self, org: &OrgId) -> Result<Change, Problem> {
        let mut tx = self.0.begin().await?;
        tx.lock([format!("scheduler:{org}")]).await?;
        Ok(Change { tx, org: org.clone(), made: Made::default() })
    }

    async fn earliest(&self, select: Statement) -> Result<Option<Timestamp>, Problem> {
        self.0.fetch_optional(select).await?.map_or(Ok(None), |row| row.optional("at", Row::time))
    }

    /// When the next row of a table with a `look_at` is due.
    async fn next_look_in(&self, table: &'static str, room: &Room) -> Result<Option<Timestamp>, Problem> {
        let select =
            sql!("SELECT look_at AS at FROM").and(table, Vec::new()).and("WHERE look_at IS NOT NULL", Vec::new());
        self.earliest(within(select, room).and("ORDER BY look_at LIMIT 1", Vec::new())).await
    }

    /// Takes the rows of such a table that have been due longest.
    async fn lease(&self, table: &'static str, until: Timestamp, room: &Room) -> Result<Vec<Row>, Problem> {
        let (now, mut tx) = (Timestamp::now(), self.0.begin().await?);
        let update = sql!("UPDATE")
            .and(table, Vec::new())
            .and("SET look_at = ? WHERE look_at <= ? AND id IN", params![until, now]);
        let due =
            update.and("(SELECT id FROM", Vec::new()).and(table, Vec::new()).and("WHERE look_at <= ?", params![now]);
        let rows =
            tx.fetch_all(within(due, room).and("ORDER BY look_at LIMIT ?) RETURNING *", params![room.count])).await?;
        tx.commit().await.map(|()| rows)
    }

    pub(crate) async fn orgs(&self) -> Result<Vec<OrgId>, Problem> {
        self.0
            .fetch_all(sql!("SELECT org FROM schedules UNION SELECT org FROM notices"))
            .await?
            .iter()
            .map(|row| row.parse("org"))
            .collect()
    }

    /// Forgets what ended before then, but for each living schedule's last report.
    pub(crate) async fn prune(&self, org: &OrgId, before: Timestamp) -> Result<(), Problem> {
        for delete in [
            "DELETE FROM runs WHERE org = $1 AND ended_at < $2
             AND id NOT IN (SELECT last_report FROM schedules WHERE last_report IS NOT NULL)",
            "DELETE FROM notices WHERE org = $1 AND created_at < $2",
            "DELETE FROM parcels WHERE org = $1 AND created_at < $2",
        ] {
            self.0.execute(sql!(delete, org, before)).await?;
        }
        self.prune_schedules(org, before).await
    }

    pub(crate) async fn prune_arrivals(&self, before: Timestamp) -> Result<(), Problem> {
        self.0.execute(sql!("DELETE FROM arrivals WHERE received_at < $1", before)).await.map(drop)
    }
}

fn within(statement: Statement, room: &Room) -> Statement {
    if room.but_for.is_empty() { statement } else { statement.among("AND org NOT", &room.but_for) }
}

impl View<'_> {
    fn select(self, select: &'static str) -> Statement {
        sql!(select).and("WHERE org = ?", params![&self.viewer.org]).visible(self.viewer, &["audience"])
    }
}

impl Change {
    async fn upsert(
        &mut self,
        insert: &'static str,
        rows: Vec<Vec<kit::sql::Param>>,
        update: &'static str,
    ) -> Result<(), Problem> {
        for rows in rows.chunks(BATCH) {
            self.tx.execute(sql!(insert).rows(rows.iter().cloned()).and(update, Vec::new())).await?;
        }
        Ok(())
    }

    /// Receipts something that was done to a schedule.
    pub(crate) async fn note(
        &mut self,
        context: &Context,
        action: &str,
        id: &ScheduleId,
        mut facts: Vec<(&str, String)>,
    ) -> Result<(), Problem> {
        facts.push(("schedule", id.to_string()));
        self.made.notes = true;
        audit::note(&mut self.tx, context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<Made, Problem> {
        self.tx.commit().await.map(|()| self.made)
    }
}

/// One row more than a page.
fn newest_first(select: Statement, page: &PageRequest) -> Result<Statement, Problem> {
    let (at, id) = page.before()?;
    Ok(select
        .and("AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?", params![at, id, PAGE_SIZE + 1]))
}

fn record<T: serde::de::DeserializeOwned>(row: &Row) -> Result<T, Problem> {
    row.json("record")
}
