//! What holds calls back, namely epochs and alarms, and what the checks of the store go by.

use kit::{
    sql,
    sql::{Row, Statement},
};
use schemas::{
    OrgId, Problem, Timestamp,
    containment::RaiseEpoch,
    evidence::{Alarm, AlarmState},
};

use super::{Reader, Store, Writer};
use crate::ledger::Restraint;

/// The row `*` has the installation's epoch. Receipts up to `accepted` were there when an owner last cleared an alarm.
pub(super) const MIGRATION: &str = "
CREATE TABLE restraints (
    org TEXT PRIMARY KEY, epoch BIGINT NOT NULL DEFAULT 0, alarmed_at BIGINT, alarm TEXT,
    accepted BIGINT NOT NULL DEFAULT 0, checked_at BIGINT);
CREATE TABLE installation_checkpoints (at BIGINT PRIMARY KEY, line TEXT NOT NULL);";

#[derive(Default)]
pub(crate) struct Watch {
    pub(crate) state: AlarmState,
    pub(crate) accepted: u64,
}

impl Writer<'_> {
    pub(crate) async fn restraint(&mut self) -> Result<Restraint, Problem> {
        let rows = self
            .tx
            .fetch_all(sql!("SELECT epoch, alarmed_at FROM restraints WHERE org IN ($1, '*')", self.org))
            .await?;
        rows.iter().try_fold(Restraint::default(), |Restraint { epoch, is_alarmed }, row| {
            let is_alarmed = is_alarmed || row.optional("alarmed_at", Row::time)?.is_some();
            Ok(Restraint { epoch: epoch.max(row.integer("epoch")?), is_alarmed })
        })
    }
}

impl Reader<'_> {
    pub(crate) async fn watch(&self) -> Result<Watch, Problem> {
        let Some(row) = self.database.fetch_optional(sql!("SELECT * FROM restraints WHERE org = $1", self.org)).await?
        else {
            return Ok(Watch::default());
        };
        let state =
            AlarmState { alarm: row.optional("alarm", Row::json)?, checked_at: row.optional("checked_at", Row::time)? };
        Ok(Watch { state, accepted: row.integer("accepted")? })
    }
}

impl Store {
    /// Every admission that could have read an earlier epoch has ended when this returns.
    pub(crate) async fn raise_epoch(
        &self,
        org: &OrgId,
        RaiseEpoch { epoch, everywhere }: RaiseEpoch,
    ) -> Result<(), Problem> {
        let upsert = "INSERT INTO restraints (org, epoch) VALUES ($1, $2)
                      ON CONFLICT (org) DO UPDATE SET epoch = excluded.epoch WHERE excluded.epoch > restraints.epoch";
        self.restrain(org, sql!(upsert, if everywhere { "*" } else { org.as_str() }, epoch)).await?;
        if everywhere {
            // An admission follows a stored decision, so its organisation is among these.
            self.lock(&self.orgs().await?.iter().collect()).await?.commit().await?;
        }
        Ok(())
    }

    /// Stores what a check found, unless there is an alarm or one was cleared since it began from `accepted`.
    pub(crate) async fn note_check(&self, org: &OrgId, accepted: u64, alarm: Option<&Alarm>) -> Result<bool, Problem> {
        let upsert = "INSERT INTO restraints (org, checked_at, alarmed_at, alarm) VALUES ($1, $2, $3, $4)
                      ON CONFLICT (org) DO UPDATE
                      SET checked_at = excluded.checked_at, alarmed_at = excluded.alarmed_at, alarm = excluded.alarm
                      WHERE restraints.accepted = $5 AND restraints.alarm IS NULL";
        let raised_at = alarm.map(|alarm| alarm.raised_at);
        self.restrain(org, sql!(upsert, org, Timestamp::now(), raised_at, super::optional(alarm), accepted)).await
    }

    pub(crate) async fn clear_alarm(&self, org: &OrgId, accepted: u64) -> Result<(), Problem> {
        let update = "UPDATE restraints SET alarmed_at = NULL, alarm = NULL, accepted = $1 WHERE org = $2";
        self.restrain(org, sql!(update, accepted, org)).await.map(drop)
    }

    /// In turn with the organisation's admissions. Returns whether it changed a row.
    async fn restrain(&self, org: &OrgId, statement: Statement) -> Result<bool, Problem> {
        let mut tx = self.lock(&[org].into()).await?;
        let changed = tx.execute(statement).await? > 0;
        tx.commit().await.map(|()| changed)
    }

    /// The latest, with its time.
    pub(crate) async fn installation_checkpoint(&self) -> Result<Option<(Timestamp, String)>, Problem> {
        let row = self
            .0
            .fetch_optional(sql!("SELECT at, line FROM installation_checkpoints ORDER BY at DESC LIMIT 1"))
            .await?;
        row.map(|row| Ok((row.time("at")?, row.text("line")?))).transpose()
    }

    pub(crate) async fn keep_installation_checkpoint(&self, at: Timestamp, line: &str) -> Result<(), Problem> {
        let mut tx = self.0.begin().await?;
        tx.lock(["installation checkpoint"]).await?;
        tx.execute(sql!("DELETE FROM installation_checkpoints WHERE at <= $1", at)).await?;
        tx.execute(sql!("INSERT INTO installation_checkpoints VALUES ($1, $2)", at, line)).await?;
        tx.commit().await
    }
}
