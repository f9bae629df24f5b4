//! The outbox of messages to webhooks and addresses.

use kit::{params, sql, sql::Json};
use schemas::{OrgId, Problem, Timestamp, schedules::Run};

use super::{Change, Store, View, record};
use crate::{crew::Room, deliveries::Parcel};

pub(super) const TABLE: &str = "
CREATE TABLE parcels (
    id TEXT PRIMARY KEY, org TEXT NOT NULL, schedule_id TEXT, run_id TEXT, look_at BIGINT, created_at BIGINT NOT NULL,
    delivery TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX parcels_by_schedule ON parcels (schedule_id);
CREATE INDEX parcels_by_run ON parcels (run_id);
CREATE INDEX parcels_by_look ON parcels (look_at) WHERE look_at IS NOT NULL;";

impl Store {
    pub(crate) async fn next_parcel(&self, room: &Room) -> Result<Option<Timestamp>, Problem> {
        self.next_look_in("parcels", room).await
    }

    pub(crate) async fn lease_parcels(&self, until: Timestamp, room: &Room) -> Result<Vec<(OrgId, Parcel)>, Problem> {
        self.lease("parcels", until, room).await?.iter().map(|row| Ok((row.parse("org")?, record(row)?))).collect()
    }
}

impl View<'_> {
    /// For runs that the viewer has been given.
    pub(crate) async fn add_deliveries(self, runs: &mut [Run]) -> Result<(), Problem> {
        let select = sql!("SELECT run_id, delivery FROM parcels").among("WHERE run_id", runs.iter().map(|run| &run.id));
        for row in self.database.fetch_all(select.and("ORDER BY id", Vec::new())).await? {
            let id = row.parse("run_id")?;
            if let Some(run) = runs.iter_mut().find(|run| run.id == id) {
                run.deliveries.push(row.json("delivery")?);
            }
        }
        Ok(())
    }
}

impl Change {
    pub(crate) async fn add_parcel(&mut self, parcel: &Parcel) -> Result<(), Problem> {
        let (notice, at) = (&parcel.notice, parcel.notice.created_at);
        self.made.parcels = true;
        let row = params![
            &parcel.id,
            &self.org,
            notice.schedule_id.as_ref(),
            notice.run_id.as_ref(),
            at,
            at,
            Json(&parcel.delivery),
            Json(parcel)
        ];
        self.tx.execute(sql!("INSERT INTO parcels VALUES").rows([row])).await.map(drop)
    }

    /// Returns false if it has been settled or erased meanwhile.
    pub(crate) async fn save_parcel(&mut self, parcel: &Parcel, again_at: Option<Timestamp>) -> Result<bool, Problem> {
        let update =
            "UPDATE parcels SET look_at = $1, delivery = $2, record = $3 WHERE id = $4 AND look_at IS NOT NULL";
        Ok(self.tx.execute(sql!(update, again_at, Json(&parcel.delivery), Json(parcel), &parcel.id)).await? > 0)
    }
}
