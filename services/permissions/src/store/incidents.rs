//! Incidents, and what breakers have counted since they last tripped.

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    IncidentId, OrgId, Problem, Timestamp,
    containment::{Incident, ListIncidents, Signal},
    page::PAGE_SIZE,
};

use super::{Change, Store};

pub(super) const MIGRATION: &str = "
CREATE TABLE incidents (
    org TEXT NOT NULL, id TEXT NOT NULL, agent TEXT NOT NULL, signal TEXT NOT NULL, status TEXT NOT NULL,
    created_at BIGINT NOT NULL, incident TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX incidents_by_age ON incidents (org, created_at, id);
CREATE UNIQUE INDEX incidents_open ON incidents (org, agent, signal) WHERE status = 'open';
CREATE TABLE signals (
    org TEXT NOT NULL, agent TEXT NOT NULL, signal TEXT NOT NULL, breaker TEXT NOT NULL, report TEXT NOT NULL,
    amount BIGINT NOT NULL, expires_at BIGINT NOT NULL, PRIMARY KEY (org, agent, signal, breaker, report));
CREATE INDEX signals_by_age ON signals (org, expires_at);";

/// One breaker's count for one agent.
pub(crate) struct Counter<'a> {
    pub(crate) agent: &'a str,
    pub(crate) signal: Signal,
    pub(crate) breaker: String,
}

impl Counter<'_> {
    fn within(&self, statement: Statement, org: &OrgId) -> Statement {
        let key = params![org, self.agent, self.signal.to_string(), &self.breaker];
        statement.and("WHERE org = ? AND agent = ? AND signal = ? AND breaker = ?", key)
    }
}

impl Store<'_> {
    pub(crate) async fn incident(&self, id: &IncidentId) -> Result<Option<Incident>, Problem> {
        Ok(read_all(self.database.fetch_all(select(self.org).and("AND id = ?", params![id])).await?)?.pop())
    }

    pub(crate) async fn open_incidents(&self) -> Result<Vec<Incident>, Problem> {
        read_all(self.database.fetch_all(select(self.org).and("AND status = 'open'", params![])).await?)
    }

    /// Newest first, and one more than a page.
    pub(crate) async fn incidents(&self, filter: &ListIncidents) -> Result<Vec<Incident>, Problem> {
        let (at, id) = filter.page.before()?;
        let mut select = select(self.org).and("AND (created_at, id) < (?, ?)", params![at, id]);
        if let Some(status) = filter.status {
            select = select.and("AND status = ?", params![status.to_string()]);
        }
        read_all(
            self.database
                .fetch_all(select.and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]))
                .await?,
        )
    }
}

impl Change<'_> {
    pub(crate) async fn incident(&mut self, id: &IncidentId) -> Result<Option<Incident>, Problem> {
        Ok(read_all(self.tx.fetch_all(select(self.org).and("AND id = ?", params![id])).await?)?.pop())
    }

    pub(crate) async fn open_incident(&mut self, agent: &str, signal: Signal) -> Result<Option<Incident>, Problem> {
        let select = select(self.org)
            .and("AND status = 'open' AND agent = ? AND signal = ?", params![agent, signal.to_string()]);
        Ok(read_all(self.tx.fetch_all(select).await?)?.pop())
    }

    pub(crate) async fn put_incident(&mut self, incident: &Incident) -> Result<(), Problem> {
        let Incident { id, agent, signal, status, created_at, .. } = incident;
        let row = params![self.org, id, agent, signal.to_string(), status.to_string(), *created_at, Json(incident)];
        let update = "ON CONFLICT (org, id) DO UPDATE SET status = excluded.status, incident = excluded.incident";
        self.tx.execute(sql!("INSERT INTO incidents VALUES").rows([row]).and(update, params![])).await.map(drop)
    }

    /// Adds a report unless it has been counted. Returns how many are in the window, and the sum of their amounts.
    pub(crate) async fn count(
        &mut self,
        counter: &Counter<'_>,
        (report, amount): (&str, u64),
        now: Timestamp,
        expires_at: Timestamp,
    ) -> Result<(u64, u64), Problem> {
        self.tx.execute(sql!("DELETE FROM signals WHERE org = $1 AND expires_at <= $2", self.org, now)).await?;
        let row =
            params![self.org, counter.agent, counter.signal.to_string(), &counter.breaker, report, amount, expires_at];
        self.tx
            .execute(sql!("INSERT INTO signals VALUES").rows([row]).and("ON CONFLICT DO NOTHING", params![]))
            .await?;
        let select =
            sql!("SELECT COUNT(*) AS reports, CAST(coalesce(SUM(amount), 0) AS BIGINT) AS amount FROM signals");
        let row = self.tx.fetch_optional(counter.within(select, self.org)).await?;
        row.map_or(Ok((0, 0)), |row| Ok((row.integer("reports")?, row.integer("amount")?)))
    }

    pub(crate) async fn reset(&mut self, counter: &Counter<'_>) -> Result<(), Problem> {
        self.tx.execute(counter.within(sql!("DELETE FROM signals"), self.org)).await.map(drop)
    }

    pub(crate) async fn reset_all(&mut self, agent: &str, signal: Signal) -> Result<(), Problem> {
        let delete = "DELETE FROM signals WHERE org = $1 AND agent = $2 AND signal = $3";
        self.tx.execute(sql!(delete, self.org, agent, signal.to_string())).await.map(drop)
    }
}

fn select(org: &OrgId) -> Statement {
    sql!("SELECT incident FROM incidents WHERE org = $1", org)
}

fn read_all(rows: Vec<Row>) -> Result<Vec<Incident>, Problem> {
    rows.iter().map(|row| row.json("incident")).collect()
}
