//! All of this service's SQL. One lock orders an organisation's changes, and work that is under way is leased.

mod notices;
mod parcels;
mod runs;
mod watches;

use kit::{
    audit, outbox, params, sql,
    sql::{Database, Json, Row, Statement, Transaction},
    vault,
};
use schemas::{
    ActorId, Audience, Context, OrgId, Page, PageRequest, Problem, ScheduleId, Timestamp,
    page::PAGE_SIZE,
    schedules::{Schedule, Trigger},
};
pub(crate) use watches::Watch;

use crate::{crew::Room, plan::Plan};

pub const MIGRATIONS: &[&str] =
    &[outbox::MIGRATION, vault::MIGRATION, TABLE, runs::TABLES, watches::TABLE, notices::TABLE, parcels::TABLE];

const TABLE: &str = "
CREATE TABLE schedules (
    id TEXT PRIMARY KEY, org TEXT NOT NULL, creator TEXT NOT NULL, audience TEXT NOT NULL, status TEXT NOT NULL,
    due_at BIGINT, topic TEXT, session_id TEXT, last_report TEXT, created_at BIGINT NOT NULL, record TEXT NOT NULL);
CREATE INDEX schedules_by_age ON schedules (org, created_at, id);
CREATE INDEX schedules_by_status ON schedules (status, org, creator);
CREATE INDEX schedules_by_due_time ON schedules (due_at, org) WHERE due_at IS NOT NULL;
CREATE INDEX schedules_by_topic ON schedules (org, topic) WHERE topic IS NOT NULL;";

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

    /// In whichever organisation.
    pub(crate) async fn find(&self, id: &ScheduleId) -> Result<Option<Plan>, Problem> {
        self.0
            .fetch_optional(sql!("SELECT record FROM schedules WHERE id = $1", id))
            .await?
            .as_ref()
            .map(record)
            .transpose()
    }

    pub(crate) async fn orgs_with_due(&self, now: Timestamp) -> Result<Vec<OrgId>, Problem> {
        let select = sql!("SELECT DISTINCT org || '' AS org FROM schedules WHERE due_at <= $1", now);
        self.0.fetch_all(select).await?.iter().map(|row| row.parse("org")).collect()
    }

    pub(crate) async fn next_due(&self) -> Result<Option<Timestamp>, Problem> {
        self.earliest(sql!("SELECT MIN(due_at) AS at FROM schedules WHERE due_at IS NOT NULL")).await
    }

    pub(crate) async fn active_creators(&self) -> Result<Vec<Context>, Problem> {
        let rows =
            self.0.fetch_all(sql!("SELECT DISTINCT org, creator FROM schedules WHERE status = 'active'")).await?;
        rows.iter().map(|row| Ok(Context::new(row.parse("org")?, row.parse("creator")?))).collect()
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
            "DELETE FROM schedules WHERE org = $1 AND status IN ('done', 'removed') AND created_at < $2
             AND NOT EXISTS (SELECT 1 FROM runs WHERE schedule_id = schedules.id)
             AND NOT EXISTS (SELECT 1 FROM parcels WHERE schedule_id = schedules.id)",
        ] {
            self.0.execute(sql!(delete, org, before)).await?;
        }
        Ok(())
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

    pub(crate) async fn plan(self, id: &ScheduleId) -> Result<Plan, Problem> {
        let row = self
            .database
            .fetch_optional(self.select("SELECT record FROM schedules").and("AND id = ?", params![id]))
            .await?;
        record(&row.ok_or_else(|| Problem::not_found("schedule", id))?)
    }

    pub(crate) async fn plans(self, ids: impl IntoIterator<Item = &ScheduleId>) -> Result<Vec<Plan>, Problem> {
        // With a plain `org`, SQLite would walk all of the organisation's.
        let select = sql!("SELECT record FROM schedules WHERE org || '' = $1", &self.viewer.org).among("AND id", ids);
        self.database.fetch_all(select.visible(self.viewer, &["audience"])).await?.iter().map(record).collect()
    }

    pub(crate) async fn schedules(self, page: &PageRequest) -> Result<Page<Schedule>, Problem> {
        let select =
            newest_first(self.select("SELECT record FROM schedules").and("AND status <> 'removed'", Vec::new()), page)?;
        let rows = self.database.fetch_all(select).await?;
        let items = rows.iter().map(|row| record(row).map(|plan: Plan| plan.schedule)).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(items, |it| (it.created_at, it.id.as_str())))
    }
}

impl Change {
    async fn plans(&mut self, filter: impl FnOnce(Statement) -> Statement) -> Result<Vec<Plan>, Problem> {
        self.tx
            .fetch_all(filter(sql!("SELECT record FROM schedules WHERE org = $1", &self.org)))
            .await?
            .iter()
            .map(record)
            .collect()
    }

    pub(crate) async fn find(&mut self, id: &ScheduleId) -> Result<Option<Plan>, Problem> {
        Ok(self.plans(|select| select.and("AND id = ?", params![id])).await?.pop())
    }

    pub(crate) async fn plan(&mut self, id: &ScheduleId) -> Result<Plan, Problem> {
        self.find(id).await?.ok_or_else(|| Problem::not_found("schedule", id))
    }

    pub(crate) async fn due(&mut self, now: Timestamp) -> Result<Vec<Plan>, Problem> {
        // Written so that the index by time is the only one that serves.
        let select = "SELECT record FROM schedules WHERE due_at <= $1 AND org || '' = $2 ORDER BY due_at LIMIT $3";
        self.tx.fetch_all(sql!(select, now, &self.org, BATCH)).await?.iter().map(record).collect()
    }

    pub(crate) async fn listening_to(&mut self, topic: &str) -> Result<Vec<Plan>, Problem> {
        self.plans(|select| select.and("AND topic = ?", params![Json(&topic)])).await
    }

    pub(crate) async fn made_by(&mut self, creator: &ActorId) -> Result<Vec<Plan>, Problem> {
        self.plans(|select| select.and("AND creator = ?", params![creator])).await
    }

    pub(crate) async fn count_living(&mut self) -> Result<u64, Problem> {
        let select = sql!(
            "SELECT COUNT(*) AS count FROM schedules WHERE status IN ('active', 'paused') AND org = $1",
            &self.org
        );
        self.tx.fetch_optional(select).await?.map_or(Ok(0), |row| row.integer("count"))
    }

    pub(crate) async fn save_plans(&mut self, plans: impl IntoIterator<Item = &Plan>) -> Result<(), Problem> {
        use schemas::schedules::ScheduleStatus::{Active, Paused};
        let row = |plan: &Plan| {
            let Schedule { id, creator, status, next_run_at, session_id, created_at, timing, .. } = &plan.schedule;
            let topic = match &timing.trigger {
                Some(Trigger::Subject { topic, .. }) if plan.is_active() => Json(topic).into(),
                _ => kit::sql::Param::Text(None),
            };
            let (ring, report) =
                (Audience::private(creator), plan.last_report.as_ref().filter(|_| matches!(status, Active | Paused)));
            params![
                id,
                &plan.org,
                creator,
                &ring,
                status.to_string(),
                *next_run_at,
                topic,
                session_id.as_ref(),
                report,
                *created_at,
                Json(plan)
            ]
        };
        let update =
            "ON CONFLICT (id) DO UPDATE SET status = excluded.status, due_at = excluded.due_at, topic = excluded.topic,
                      last_report = excluded.last_report, record = excluded.record";
        self.upsert("INSERT INTO schedules VALUES", plans.into_iter().map(row).collect(), update).await
    }

    /// For a schedule that a person has made or changed.
    pub(crate) async fn save_plan(&mut self, plan: &Plan) -> Result<(), Problem> {
        self.made.firings = true;
        self.save_plans([plan]).await
    }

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

    /// The schedule, and all that has come of it.
    pub(crate) async fn erase(&mut self, id: &ScheduleId) -> Result<(), Problem> {
        for delete in [
            "DELETE FROM parcels WHERE schedule_id = $1",
            "DELETE FROM runs WHERE schedule_id = $1",
            "DELETE FROM schedules WHERE id = $1",
        ] {
            self.tx.execute(sql!(delete, id)).await?;
        }
        self.forget_trigger(id).await
    }

    /// What its trigger has seen, and its secrets.
    pub(crate) async fn forget_trigger(&mut self, id: &ScheduleId) -> Result<(), Problem> {
        self.tx.execute(sql!("DELETE FROM watches WHERE id = $1", id)).await?;
        self.tx.execute(sql!("DELETE FROM arrivals WHERE schedule_id = $1", id)).await?;
        let names = crate::signatures::Use::BOTH.map(|it| it.secret_name(id));
        self.tx.execute(sql!("DELETE FROM secrets WHERE org = $1", &self.org).among("AND name", names)).await.map(drop)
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
