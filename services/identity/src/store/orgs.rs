//! Organisations and their quotas.

use kit::{
    sql,
    sql::{Json, Row},
};
use schemas::{
    ActorId, OrgId, Problem,
    access::Role,
    orgs::{Org, Quotas},
};

use super::{Change, Store};
use crate::people::newcomer;

pub(super) const MIGRATION: &str = "
ALTER TABLE organisations ADD COLUMN name TEXT NOT NULL DEFAULT 'default';
ALTER TABLE organisations ADD COLUMN quotas TEXT NOT NULL DEFAULT '{}';";

impl Store {
    pub(crate) async fn orgs(&self) -> Result<Vec<Org>, Problem> {
        self.0.fetch_all(sql!("SELECT * FROM organisations ORDER BY created_at, org")).await?.iter().map(org).collect()
    }

    pub(crate) async fn org(&self, id: &OrgId) -> Result<Org, Problem> {
        let row = self.0.fetch_optional(sql!("SELECT * FROM organisations WHERE org = $1", id)).await?;
        org(&row.ok_or_else(|| Problem::not_found("organisation", id))?)
    }
}

impl Change<'_> {
    /// Adds the organisation and its built-in accounts, where they are missing. False if it was there already.
    pub(crate) async fn found(&mut self, org: &Org) -> Result<bool, Problem> {
        let insert = "INSERT INTO organisations VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let is_new = self.tx.execute(sql!(insert, &org.id, org.created_at, &org.name, Json(&org.quotas))).await? > 0;
        self.add_person(&newcomer(ActorId::owner(), "Owner".into(), false, Role::Owner), None).await?;
        self.add_person(&newcomer(ActorId::service_account(), "Service account".into(), true, Role::Member), None)
            .await?;
        Ok(is_new)
    }

    pub(crate) async fn set_quotas(&mut self, quotas: Quotas) -> Result<(), Problem> {
        let update = sql!("UPDATE organisations SET quotas = $1 WHERE org = $2", Json(&quotas), &self.context.org);
        self.tx.execute(update).await.map(drop)
    }
}

fn org(row: &Row) -> Result<Org, Problem> {
    Ok(Org {
        id: row.parse("org")?,
        name: row.text("name")?,
        quotas: row.json("quotas")?,
        created_at: row.time("created_at")?,
    })
}
