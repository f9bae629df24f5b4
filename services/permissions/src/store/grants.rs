//! Grants. A revoked one keeps its row, so that a receipt that names it can still be explained.

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    Audience, Context, Digest, GrantId, OrgId, PageRequest, Problem, ScheduleId, SessionId, Timestamp, page::PAGE_SIZE,
    permissions::Grant,
};

use super::{Change, Store};
use crate::policy::{Leave, grant_holder};

pub(super) const MIGRATION: &str = "
CREATE TABLE grants (
    org TEXT NOT NULL,
    id TEXT NOT NULL,
    tool TEXT NOT NULL,
    tier TEXT NOT NULL,
    session_id TEXT,
    fingerprint TEXT,
    granted_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT,
    PRIMARY KEY (org, id)
);
CREATE INDEX grants_by_age ON grants (org, created_at, id);
CREATE INDEX grants_by_call ON grants (org, tool, fingerprint);";

/// A grant is seen by its holder, and by whoever gave it.
pub(super) const HOLDERS: &str = "
ALTER TABLE grants ADD COLUMN holder TEXT NOT NULL DEFAULT 'owner';
ALTER TABLE grants ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
ALTER TABLE grants ADD COLUMN giver TEXT;";
pub(super) const SCHEDULES: &str = "ALTER TABLE grants ADD COLUMN schedule_id TEXT";
const RING_COLUMNS: &[&str] = &["audience", "giver"];

/// Each branch has parameters of its own. If they shared `org`, SQLite would walk all of the organisation's grants.
const FOR_CALL: &str = "
SELECT * FROM grants
WHERE (org = $1 AND tool = $2 AND fingerprint IS NULL OR org = $3 AND tool = $4 AND fingerprint = $5 AND session_id = $6)
  AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $7)
  AND holder = $8 AND (schedule_id IS NULL OR schedule_id = $9)
ORDER BY created_at, id";

impl Store<'_> {
    /// The grants in force that could cover a call.
    pub(crate) async fn grants_for(
        &self,
        context: &Context,
        tool: &str,
        session: &SessionId,
        fingerprint: &Digest,
        now: Timestamp,
    ) -> Result<Vec<Leave>, Problem> {
        let (org, holder, schedule) = (self.org, grant_holder(&context.actor), context.schedule());
        let select = sql!(FOR_CALL, org, Json(&tool), org, Json(&tool), fingerprint, session, now, &holder, schedule);
        let leave =
            |row: &Row| Ok(Leave { grant: read_grant(row)?, fingerprint: row.optional("fingerprint", Row::parse)? });
        self.database.fetch_all(select).await?.iter().map(leave).collect()
    }

    pub(crate) async fn grants_of(&self, schedule: &ScheduleId, now: Timestamp) -> Result<Vec<Grant>, Problem> {
        let select = in_force(self.org, now).visible(self.viewer, RING_COLUMNS);
        let rows =
            self.database.fetch_all(select.and("AND schedule_id = ? ORDER BY created_at, id", params![schedule]));
        rows.await?.iter().map(read_grant).collect()
    }

    /// Newest first, and one more than a page.
    pub(crate) async fn grants(&self, page: &PageRequest, now: Timestamp) -> Result<Vec<Grant>, Problem> {
        let (at, id) = page.before()?;
        let select = in_force(self.org, now).visible(self.viewer, RING_COLUMNS).and(
            "AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?",
            params![at, id, PAGE_SIZE + 1],
        );
        self.database.fetch_all(select).await?.iter().map(read_grant).collect()
    }
}

impl Change<'_> {
    pub(crate) async fn grant(&mut self, id: &GrantId) -> Result<Option<Grant>, Problem> {
        let select =
            sql!("SELECT * FROM grants WHERE org = $1 AND id = $2", self.org, id).visible(self.viewer, RING_COLUMNS);
        self.tx.fetch_optional(select).await?.as_ref().map(read_grant).transpose()
    }

    /// A grant in force that gives the same leave.
    pub(crate) async fn twin(&mut self, Leave { grant, fingerprint }: &Leave) -> Result<Option<Grant>, Problem> {
        let select = in_force(self.org, grant.created_at).and("AND holder = ?", params![&grant.holder]).and(
            "AND tool = ? AND tier = ? AND session_id IS NOT DISTINCT FROM ? AND fingerprint IS NOT DISTINCT FROM ?",
            params![Json(&grant.tool), grant.tier.to_string(), grant.session_id.as_ref(), fingerprint.as_ref()],
        );
        let select = select.and("AND schedule_id IS NOT DISTINCT FROM ?", params![grant.schedule_id.as_ref()]);
        self.tx.fetch_optional(select).await?.as_ref().map(read_grant).transpose()
    }

    pub(crate) async fn add_grant(&mut self, Leave { grant, fingerprint }: &Leave) -> Result<(), Problem> {
        let insert = sql!(
            "INSERT INTO grants (org, id, tool, tier, session_id, fingerprint, granted_by, created_at, expires_at,
                                 holder, audience, giver, schedule_id) VALUES"
        );
        let row = params![
            self.org,
            &grant.id,
            Json(&grant.tool),
            grant.tier.to_string(),
            grant.session_id.as_ref(),
            fingerprint.as_ref(),
            &grant.granted_by,
            grant.created_at,
            grant.expires_at,
            &grant.holder,
            &Audience::private(&grant.holder),
            &Audience::private(&grant.granted_by),
            grant.schedule_id.as_ref(),
        ];
        self.tx.execute(insert.rows([row])).await.map(drop)
    }

    /// False if it was revoked already.
    pub(crate) async fn revoke(&mut self, id: &GrantId, now: Timestamp) -> Result<bool, Problem> {
        let update = "UPDATE grants SET revoked_at = $3 WHERE org = $1 AND id = $2 AND revoked_at IS NULL";
        Ok(self.tx.execute(sql!(update, self.org, id, now)).await? > 0)
    }
}

fn in_force(org: &OrgId, now: Timestamp) -> Statement {
    let select =
        "SELECT * FROM grants WHERE org = $1 AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2)";
    sql!(select, org, now)
}

fn read_grant(row: &Row) -> Result<Grant, Problem> {
    Ok(Grant {
        id: row.parse("id")?,
        tool: row.json("tool")?,
        tier: row.parse("tier")?,
        session_id: row.optional("session_id", Row::parse)?,
        schedule_id: row.optional("schedule_id", Row::parse)?,
        granted_by: row.parse("granted_by")?,
        holder: row.parse("holder")?,
        created_at: row.time("created_at")?,
        expires_at: row.optional("expires_at", Row::time)?,
    })
}

#[cfg(test)]
mod tests {
    use kit::sql::Database;

    use super::*;

    #[tokio::test]
    async fn a_calls_grants_are_found_by_index() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&folder.path().join("permissions.sqlite")).await.unwrap();
        database.migrate(crate::MIGRATIONS).await.unwrap();
        let query =
            sql!(FOR_CALL, "org", "tool", "org", "tool", "print", "session", Timestamp::now(), "holder", "schedule");
        let plan = database.plan(query).await.unwrap();
        assert_eq!(plan.matches("grants_by_call (org=? AND tool=? AND fingerprint=?)").count(), 2, "{plan}");
    }
}
