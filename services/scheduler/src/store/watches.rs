//! What each watched page, folder and mailbox was last seen to hold.

use kit::{
    sql,
    sql::{Json, Row},
};
use schemas::{OrgId, Problem, ScheduleId, Timestamp};

use super::{Change, Store};
use crate::{crew::Room, watches::Sight};

pub(super) const TABLE: &str = "
CREATE TABLE watches (id TEXT PRIMARY KEY, org TEXT NOT NULL, look_at BIGINT, failures BIGINT NOT NULL, sight TEXT);
CREATE INDEX watches_by_look ON watches (look_at) WHERE look_at IS NOT NULL;";

pub(crate) struct Watch {
    pub(crate) schedule_id: ScheduleId,
    pub(crate) org: OrgId,
    lease: Timestamp,
    /// In a row.
    pub(crate) failures: u32,
    pub(crate) sight: Option<Sight>,
}

impl Store {
    pub(crate) async fn next_look(&self, room: &Room) -> Result<Option<Timestamp>, Problem> {
        self.next_look_in("watches", room).await
    }

    pub(crate) async fn lease_watches(&self, lease: Timestamp, room: &Room) -> Result<Vec<Watch>, Problem> {
        let watch = |row: &Row| {
            let (failures, sight) = (row.integer("failures")?, row.optional("sight", Row::json)?);
            Ok(Watch { schedule_id: row.parse("id")?, org: row.parse("org")?, lease, failures, sight })
        };
        self.lease("watches", lease, room).await?.iter().map(watch).collect()
    }
}

impl Change {
    /// Has it looked at now. What was seen stands unless the place is another.
    pub(crate) async fn watch(&mut self, id: &ScheduleId, is_elsewhere: bool) -> Result<(), Problem> {
        let upsert = "INSERT INTO watches VALUES ($1, $2, $3, 0, NULL) ON CONFLICT (id) DO UPDATE
                      SET look_at = excluded.look_at, failures = 0, sight = CASE WHEN $4 = 0 THEN watches.sight END";
        self.made.looks = true;
        self.tx.execute(sql!(upsert, id, &self.org, Timestamp::now(), is_elsewhere)).await.map(drop)
    }

    /// Returns false if the lease has been lost, and then the look counts for nothing.
    pub(crate) async fn end_look(
        &mut self,
        watch: &Watch,
        next: Option<Timestamp>,
        failures: u32,
        sight: Option<&Sight>,
    ) -> Result<bool, Problem> {
        let update = "UPDATE watches SET look_at = $1, failures = $2, sight = COALESCE($3, sight) WHERE id = $4 AND look_at = $5";
        let sight = sight.map_or(kit::sql::Param::Text(None), |sight| Json(sight).into());
        Ok(self.tx.execute(sql!(update, next, failures, sight, &watch.schedule_id, watch.lease)).await? > 0)
    }
}
