//! Runs, and the keys by which a repeated webhook or event is known.

use std::collections::BTreeMap;

use kit::{params, sql, sql::Json};
use schemas::{
    Audience, Digest, OrgId, Page, PageRequest, Problem, RunId, ScheduleId, SessionId, Timestamp,
    schedules::{Run, RunStatus},
};

use super::{Change, Store, View, newest_first, record};
use crate::{
    crew::Room,
    plan::{Firing, Plan},
};

pub(super) const TABLES: &str = "
CREATE TABLE runs (
    id TEXT PRIMARY KEY, org TEXT NOT NULL, audience TEXT NOT NULL, schedule_id TEXT NOT NULL, cause TEXT NOT NULL,
    status TEXT NOT NULL, session_id TEXT, look_at BIGINT, created_at BIGINT NOT NULL, ended_at BIGINT, record TEXT NOT NULL);
CREATE INDEX runs_by_schedule ON runs (schedule_id, created_at, id);
CREATE INDEX runs_that_wait ON runs (schedule_id, created_at, id) WHERE status = 'waiting';
CREATE INDEX runs_by_look ON runs (look_at) WHERE look_at IS NOT NULL;
CREATE INDEX runs_by_session ON runs (session_id) WHERE session_id IS NOT NULL;
CREATE TABLE arrivals (
    schedule_id TEXT NOT NULL, digest TEXT NOT NULL, run_id TEXT NOT NULL, received_at BIGINT, PRIMARY KEY (schedule_id, digest));";

impl Store {
    pub(crate) async fn next_run_look(&self, room: &Room) -> Result<Option<Timestamp>, Problem> {
        self.next_look_in("runs", room).await
    }

    pub(crate) async fn lease_runs(
        &self,
        until: Timestamp,
        room: &Room,
    ) -> Result<BTreeMap<OrgId, Vec<Firing>>, Problem> {
        let mut leased = BTreeMap::<_, Vec<_>>::new();
        for row in self.lease("runs", until, room).await? {
            leased.entry(row.parse("org")?).or_default().push(record(&row)?);
        }
        Ok(leased)
    }
}

impl View<'_> {
    pub(crate) async fn firing(self, id: &RunId) -> Result<Firing, Problem> {
        let row =
            self.database.fetch_optional(self.select("SELECT record FROM runs").and("AND id = ?", params![id])).await?;
        record(&row.ok_or_else(|| Problem::not_found("run", id))?)
    }

    pub(crate) async fn runs(self, schedule: &ScheduleId, page: &PageRequest) -> Result<Page<Run>, Problem> {
        let select =
            newest_first(self.select("SELECT record FROM runs").and("AND schedule_id = ?", params![schedule]), page)?;
        let rows = self.database.fetch_all(select).await?;
        let items = rows.iter().map(|row| record(row).map(|firing: Firing| firing.run)).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(items, |run| (run.fired_at, run.id.as_str())))
    }
}

impl Change {
    pub(crate) async fn firing(&mut self, id: &RunId) -> Result<Option<Firing>, Problem> {
        let select = sql!("SELECT record FROM runs WHERE id = $1 AND org = $2", id, &self.org);
        self.tx.fetch_optional(select).await?.as_ref().map(record).transpose()
    }

    /// Those of them that have not ended, each with its schedule.
    pub(crate) async fn open_runs(
        &mut self,
        ids: impl IntoIterator<Item = &RunId>,
    ) -> Result<Vec<(Plan, Firing)>, Problem> {
        let select =
            sql!("SELECT runs.record, schedules.record AS plan FROM runs JOIN schedules ON schedules.id = schedule_id");
        let rows = self.tx.fetch_all(select.among("WHERE ended_at IS NULL AND runs.id", ids)).await?;
        rows.iter().map(|row| Ok((row.json("plan")?, record(row)?))).collect()
    }

    /// Oldest first.
    pub(crate) async fn waiting(
        &mut self,
        schedule: &ScheduleId,
        only_by_hand: bool,
        count: u32,
    ) -> Result<Vec<Firing>, Problem> {
        let select =
            "SELECT record FROM runs WHERE schedule_id = $1 AND status = 'waiting' AND (cause = 'person' OR $2 = 0)
                      ORDER BY created_at, id LIMIT $3";
        self.tx.fetch_all(sql!(select, schedule, only_by_hand, count)).await?.iter().map(record).collect()
    }

    pub(crate) async fn runs_in(&mut self, session: &SessionId) -> Result<Vec<Firing>, Problem> {
        let select = sql!("SELECT record FROM runs WHERE session_id = $1 AND org = $2", session, &self.org);
        self.tx.fetch_all(select).await?.iter().map(record).collect()
    }

    pub(crate) async fn save_runs(&mut self, runs: impl IntoIterator<Item = (&Plan, &Firing)>) -> Result<(), Problem> {
        let mut rows = Vec::new();
        for (plan, firing) in runs {
            let (Run { id, schedule_id, cause, status, session_id, fired_at, ended_at, .. }, ring) =
                (&firing.run, Audience::private(&plan.schedule.creator));
            let (cause, session) = (cause.to_string(), session_id.as_ref());
            self.made.runs |= *status == RunStatus::Starting;
            rows.push(params![
                id,
                &plan.org,
                &ring,
                schedule_id,
                cause,
                status.to_string(),
                session,
                firing.look_at,
                *fired_at,
                *ended_at,
                Json(firing)
            ]);
        }
        let update = "ON CONFLICT (id) DO UPDATE SET status = excluded.status, session_id = excluded.session_id,
                      look_at = excluded.look_at, ended_at = excluded.ended_at, record = excluded.record";
        self.upsert("INSERT INTO runs VALUES", rows, update).await
    }

    /// The run that this key has made before, or else none, and then it is this run's. Without a time, it is kept for good.
    pub(crate) async fn arrive(
        &mut self,
        schedule: &ScheduleId,
        key: &Digest,
        run: &RunId,
        at: Option<Timestamp>,
    ) -> Result<Option<RunId>, Problem> {
        if self
            .tx
            .execute(sql!(
                "INSERT INTO arrivals VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                schedule,
                key,
                run,
                at
            ))
            .await?
            > 0
        {
            return Ok(None);
        }
        let select = sql!("SELECT run_id FROM arrivals WHERE schedule_id = $1 AND digest = $2", schedule, key);
        self.tx.fetch_optional(select).await?.map(|row| row.parse("run_id")).transpose()
    }
}
