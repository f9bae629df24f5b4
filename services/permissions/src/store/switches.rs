//! Kill switches. A lifted one keeps its row, so that a repeat of the request finds it.

use kit::{
    sql,
    sql::{Json, Row, Statement},
};
use schemas::{OrgId, Problem, SwitchId, containment::KillSwitch};

use super::{Change, Store};

pub(super) const MIGRATION: &str = "
CREATE TABLE switches (
    org TEXT NOT NULL, id TEXT NOT NULL, is_on BIGINT NOT NULL, everywhere BIGINT NOT NULL, switch TEXT NOT NULL,
    PRIMARY KEY (org, id));";

impl Store<'_> {
    pub(crate) async fn switches(&self) -> Result<Vec<KillSwitch>, Problem> {
        read_all(self.database.fetch_all(those_on(self.org)).await?)
    }
}

impl Change<'_> {
    pub(crate) async fn switches(&mut self) -> Result<Vec<KillSwitch>, Problem> {
        read_all(self.tx.fetch_all(those_on(self.org)).await?)
    }

    pub(crate) async fn switch(&mut self, id: &SwitchId) -> Result<Option<KillSwitch>, Problem> {
        let select = sql!("SELECT switch FROM switches WHERE id = $1 AND (org = $2 OR everywhere = 1)", id, self.org);
        Ok(read_all(self.tx.fetch_all(select).await?)?.pop())
    }

    pub(crate) async fn add_switch(&mut self, switch: &KillSwitch) -> Result<(), Problem> {
        let insert = sql!(
            "INSERT INTO switches VALUES ($1, $2, 1, $3, $4)",
            self.org,
            &switch.id,
            switch.everywhere,
            Json(switch)
        );
        self.tx.execute(insert).await.map(drop)
    }

    /// Whether it was on.
    pub(crate) async fn lift_switch(&mut self, id: &SwitchId) -> Result<bool, Problem> {
        let update = sql!("UPDATE switches SET is_on = 0 WHERE org = $1 AND id = $2 AND is_on = 1", self.org, id);
        Ok(self.tx.execute(update).await? > 0)
    }
}

fn those_on(org: &OrgId) -> Statement {
    sql!("SELECT switch FROM switches WHERE is_on = 1 AND (org = $1 OR everywhere = 1) ORDER BY id DESC", org)
}

fn read_all(rows: Vec<Row>) -> Result<Vec<KillSwitch>, Problem> {
    rows.iter().map(|row| row.json("switch")).collect()
}
