//! Every version of every policy. The installation's belong to the `default` organisation.

use kit::{
    sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    OrgId, PolicyName, Problem,
    page::PAGE_SIZE,
    policy::{PolicyRow, PolicyScope},
};

use super::{Change, Store};

pub(super) const MIGRATION: &str = "
CREATE TABLE policies (
    org TEXT NOT NULL, name TEXT NOT NULL, version BIGINT NOT NULL, in_force BIGINT NOT NULL,
    everywhere BIGINT NOT NULL, policy TEXT NOT NULL, PRIMARY KEY (org, name, version));
CREATE INDEX policies_in_force ON policies (org, name) WHERE in_force = 1;";

impl Store<'_> {
    /// The installation's first.
    pub(crate) async fn policies(&self) -> Result<Vec<PolicyRow>, Problem> {
        let select =
            "SELECT policy FROM policies WHERE in_force = 1 AND org IN ($1, $2) AND (org = $1 OR everywhere = 1)
                      ORDER BY everywhere DESC, name";
        read_all(self.database.fetch_all(sql!(select, self.org, &OrgId::default())).await?)
    }

    /// Newest first.
    pub(crate) async fn policy_versions(
        &self,
        name: &PolicyName,
        before: u64,
        count: usize,
    ) -> Result<Vec<PolicyRow>, Problem> {
        read_all(self.database.fetch_all(versions(self.org, name, before, count.min(PAGE_SIZE))).await?)
    }
}

impl Change<'_> {
    /// It may be a removal.
    pub(crate) async fn latest_policy(&mut self, name: &PolicyName) -> Result<Option<PolicyRow>, Problem> {
        Ok(read_all(self.tx.fetch_all(versions(self.org, name, u64::MAX, 1)).await?)?.pop())
    }

    pub(crate) async fn add_policy(&mut self, row: &PolicyRow) -> Result<(), Problem> {
        let retire = "UPDATE policies SET in_force = 0 WHERE org = $1 AND name = $2 AND in_force = 1";
        self.tx.execute(sql!(retire, self.org, &row.name)).await?;
        let (insert, everywhere) =
            ("INSERT INTO policies VALUES ($1, $2, $3, $4, $5, $6)", row.draft.scope == PolicyScope::Installation);
        self.tx
            .execute(sql!(insert, self.org, &row.name, row.version, !row.removed, everywhere, Json(row)))
            .await
            .map(drop)
    }
}

fn versions(org: &OrgId, name: &PolicyName, before: u64, count: usize) -> Statement {
    let select =
        "SELECT policy FROM policies WHERE org = $1 AND name = $2 AND version < $3 ORDER BY version DESC LIMIT $4";
    sql!(select, org, name, before, count)
}

fn read_all(rows: Vec<Row>) -> Result<Vec<PolicyRow>, Problem> {
    rows.iter().map(|row| row.json("policy")).collect()
}
