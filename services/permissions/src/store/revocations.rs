//! Revoked rules. A restored one keeps its row, which tells the gate that it may have held calls meanwhile.

use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{OrgId, Problem, RuleId, permissions::Revocation};

use super::{Change, Store};

pub(super) const MIGRATION: &str = "
CREATE TABLE rule_revocations (
    org TEXT NOT NULL,
    rule_id TEXT NOT NULL,
    revoked_by TEXT,
    revoked_at BIGINT,
    changes BIGINT NOT NULL,
    PRIMARY KEY (org, rule_id)
);";

/// How a rule stands that has been revoked at some time.
#[derive(Debug, Clone)]
pub(crate) struct Standing {
    pub(crate) rule: RuleId,
    pub(crate) revoked: Option<Revocation>,
    /// How often it has been revoked or restored, which keeps the receipts of those apart.
    pub(crate) changes: u64,
}

impl Standing {
    pub(crate) fn revoked_rules(standings: Vec<Self>) -> Vec<RuleId> {
        standings.into_iter().filter_map(|it| it.revoked.map(|_| it.rule)).collect()
    }
}

impl Store<'_> {
    pub(crate) async fn standings(&self) -> Result<Vec<Standing>, Problem> {
        self.database.fetch_shared(select(self.org)).await?.iter().map(read_standing).collect()
    }
}

impl Change<'_> {
    pub(crate) async fn standing(&mut self, rule: &RuleId) -> Result<Option<Standing>, Problem> {
        let select = select(self.org).and("AND rule_id = ?", params![rule.as_str()]);
        self.tx.fetch_optional(select).await?.as_ref().map(read_standing).transpose()
    }

    pub(crate) async fn put_standing(&mut self, Standing { rule, revoked, changes }: &Standing) -> Result<(), Problem> {
        let upsert = "INSERT INTO rule_revocations (org, rule_id, revoked_by, revoked_at, changes)
                      VALUES ($1, $2, $3, $4, $5) ON CONFLICT (org, rule_id) DO UPDATE
                      SET revoked_by = excluded.revoked_by, revoked_at = excluded.revoked_at, changes = excluded.changes";
        let (by, at) = revoked.as_ref().map(|revoked| (&revoked.by, revoked.at)).unzip();
        self.tx.execute(sql!(upsert, self.org, rule.as_str(), by, at, *changes)).await.map(drop)
    }
}

fn select(org: &OrgId) -> Statement {
    sql!("SELECT * FROM rule_revocations WHERE org = $1", org)
}

fn read_standing(row: &Row) -> Result<Standing, Problem> {
    let revoked = row.optional("revoked_by", Row::parse)?.zip(row.optional("revoked_at", Row::time)?);
    let revoked = revoked.map(|(by, at)| Revocation { by, at });
    Ok(Standing { rule: row.parse("rule_id")?, revoked, changes: row.integer("changes")? })
}
