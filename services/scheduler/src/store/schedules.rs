//! Schedules. The columns beside each one's record are what it is found by.

use kit::{
    params, sql,
    sql::{Json, Statement},
};
use schemas::{
    ActorId, Audience, Context, OrgId, Page, PageRequest, Problem, ScheduleId, Timestamp,
    schedules::{Schedule, Trigger},
};

use super::{BATCH, Change, Store, View, newest_first, record};
use crate::plan::Plan;

pub(super) const TABLE: &str = "
CREATE TABLE schedules (
    id TEXT PRIMARY KEY, org TEXT NOT NULL, creator TEXT NOT NULL, audience TEXT NOT NULL, status TEXT NOT NULL,
    due_at BIGINT, topic TEXT, session_id TEXT, last_report TEXT, created_at BIGINT NOT NULL, record TEXT NOT NULL);
CREATE INDEX schedules_by_age ON schedules (org, created_at, id);
CREATE INDEX schedules_by_status ON schedules (status, org, creator);
CREATE INDEX schedules_by_due_time ON schedules (due_at, org) WHERE due_at IS NOT NULL;
CREATE INDEX schedules_by_topic ON schedules (org, topic) WHERE topic IS NOT NULL;";

/// So that no firing waits long for the lock.
const PRUNED_AT_ONCE: usize = 100;

impl Store {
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

    /// Forgets those that have ended and of which nothing is left, with their secrets and what their triggers saw.
    pub(super) async fn prune_schedules(&self, org: &OrgId, before: Timestamp) -> Result<(), Problem> {
        let select = "SELECT id FROM schedules WHERE org = $1 AND status IN ('done', 'removed') AND created_at < $2
                      AND NOT EXISTS (SELECT 1 FROM runs WHERE schedule_id = schedules.id)
                      AND NOT EXISTS (SELECT 1 FROM parcels WHERE schedule_id = schedules.id) LIMIT $3";
        loop {
            let mut change = self.change(org).await?;
            let ended = change.tx.fetch_all(sql!(select, org, before, PRUNED_AT_ONCE)).await?;
            for row in &ended {
                change.erase(&row.parse("id")?).await?;
            }
            change.commit().await?;
            if ended.len() < PRUNED_AT_ONCE {
                return Ok(());
            }
        }
    }
}

impl View<'_> {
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
    pub(super) async fn plans(&mut self, filter: impl FnOnce(Statement) -> Statement) -> Result<Vec<Plan>, Problem> {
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
}

#[cfg(test)]
mod tests {
    use kit::sql::Database;

    use super::*;
    use crate::{signatures::Use, store::MIGRATIONS};

    #[tokio::test]
    async fn a_schedule_that_is_forgotten_takes_its_secrets_and_its_triggers_rows_with_it() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store(Database::sqlite(&dir.path().join("scheduler.sqlite")).await.unwrap());
        store.0.migrate(MIGRATIONS).await.unwrap();
        let (org, ended, living) = (OrgId::default(), ScheduleId::generate(), ScheduleId::generate());
        for (id, status) in [(&ended, "done"), (&living, "active")] {
            let schedule = "INSERT INTO schedules VALUES ($1, $2, '', '', $3, NULL, NULL, NULL, NULL, 0, '')";
            for insert in [
                sql!(schedule, id, &org, status),
                sql!("INSERT INTO secrets VALUES ($1, '', $2, '', '', 0)", &org, Use::Delivery.secret_name(id)),
                sql!("INSERT INTO watches VALUES ($1, $2, NULL, 0, NULL)", id, &org),
                sql!("INSERT INTO arrivals VALUES ($1, '', '', NULL)", id),
            ] {
                store.0.execute(insert).await.unwrap();
            }
        }
        store.prune(&org, Timestamp::now()).await.unwrap();
        let left = "SELECT id FROM schedules UNION ALL SELECT name FROM secrets
                    UNION ALL SELECT id FROM watches UNION ALL SELECT schedule_id FROM arrivals";
        let left = store.0.fetch_all(sql!(left)).await.unwrap();
        assert_eq!(left.len(), 4);
        assert!(left.iter().all(|row| row.text("id").unwrap().starts_with(living.as_str())));
    }
}
