//! Approvals, their contents, and the marks that withdrawals leave.

use std::{collections::HashSet, time::Duration};

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    ApprovalId, Audience, CallId, Context, Digest, GroupId, OrgId, Problem, TaskId, Timestamp,
    delegation::TaskRef,
    page::PAGE_SIZE,
    permissions::{ApprovalStatus, Approver, ListApprovals},
};
use serde_json::Value;

use super::{Change, Store};
use crate::policy::Question;

pub(super) const MIGRATION: &str = "
CREATE TABLE approvals (
    org TEXT NOT NULL,
    id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    call_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    tier TEXT NOT NULL,
    reason TEXT NOT NULL,
    requester TEXT NOT NULL,
    policy TEXT NOT NULL,
    content_bytes BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    status TEXT NOT NULL,
    decision TEXT,
    decided_by TEXT,
    ticket TEXT,
    timers BIGINT NOT NULL DEFAULT 0,
    settled BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (org, id)
);
CREATE INDEX approvals_by_age ON approvals (org, created_at, id);
CREATE INDEX approvals_by_status ON approvals (org, status, created_at, id);
CREATE INDEX approvals_by_session ON approvals (org, session_id, created_at, id);
CREATE INDEX approvals_unsettled ON approvals (org, policy, call_id) WHERE settled = 0;
CREATE TABLE approval_contents (
    org TEXT NOT NULL,
    id TEXT NOT NULL,
    arguments TEXT NOT NULL,
    summary TEXT NOT NULL,
    diff TEXT NOT NULL,
    PRIMARY KEY (org, id)
);
CREATE TABLE withdrawals (org TEXT NOT NULL, call_id TEXT NOT NULL, keep_until BIGINT NOT NULL, PRIMARY KEY (org, call_id));
CREATE INDEX withdrawals_by_age ON withdrawals (org, keep_until);";

/// For a subagent's approval, the task that a person sent.
pub(super) const ROOTS: &str = "
ALTER TABLE approvals ADD COLUMN root_session_id TEXT;
ALTER TABLE approvals ADD COLUMN root_task_id TEXT;
CREATE INDEX approvals_by_root ON approvals (org, root_session_id, created_at, id) WHERE root_session_id IS NOT NULL;";

/// An approval is seen by its session's ring, and by whomever it is put to.
pub(super) const RINGS: &str = "
ALTER TABLE approvals ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
ALTER TABLE approvals ADD COLUMN addressee TEXT;
ALTER TABLE approvals ADD COLUMN workspace TEXT;
ALTER TABLE approvals ADD COLUMN routing TEXT;
ALTER TABLE approvals ADD COLUMN approved_by TEXT;";
const RING_COLUMNS: &[&str] = &["audience", "addressee"];

/// A mark only has to outlast a request in flight. The ledger's `deny` is what lasts.
const WITHDRAWAL_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// An approval without its content, which can be megabytes and is kept apart so that a decision never rewrites it.
#[derive(Debug, Clone)]
pub(crate) struct Case {
    pub(crate) question: Question,
    pub(crate) task_id: TaskId,
    pub(crate) call_id: CallId,
    pub(crate) root: Option<TaskRef>,
    pub(crate) reason: String,
    pub(crate) audience: Audience,
    pub(crate) workspace: Option<GroupId>,
    /// The digest of the policy that asked.
    pub(crate) policy: Digest,
    pub(crate) content_bytes: usize,
    pub(crate) created_at: Timestamp,
    /// The digest of the ticket of the request that decided it.
    pub(crate) ticket: Option<Digest>,
    /// How many times its expiry timer has been set.
    pub(crate) timers: u64,
    /// The ledger holds the call's final decision.
    pub(crate) settled: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Content {
    pub(crate) arguments: Value,
    pub(crate) summary: String,
    pub(crate) diff: Option<String>,
}

impl Content {
    pub(crate) fn bytes(&self) -> usize {
        self.arguments.to_string().len() + self.summary.len() + self.diff.as_ref().map_or(0, String::len)
    }
}

impl Store<'_> {
    pub(crate) async fn case(&self, id: &ApprovalId) -> Result<Option<Case>, Problem> {
        self.database.fetch_optional(select_case(self.org, self.viewer, id)).await?.as_ref().map(read_case).transpose()
    }

    pub(crate) async fn known_case(&self, id: &ApprovalId) -> Result<Case, Problem> {
        self.case(id).await?.ok_or_else(|| Problem::not_found("approval", id))
    }

    pub(crate) async fn content(&self, id: &ApprovalId) -> Result<Content, Problem> {
        let select = sql!("SELECT * FROM approval_contents WHERE org = $1 AND id = $2", self.org, id);
        let row = self.database.fetch_optional(select).await?.ok_or_else(|| Problem::not_found("approval", id))?;
        Ok(Content { arguments: row.json("arguments")?, summary: row.json("summary")?, diff: row.json("diff")? })
    }

    /// Newest first, and one more than a page.
    pub(crate) async fn cases(&self, filter: &ListApprovals, now: Timestamp) -> Result<Vec<Case>, Problem> {
        let select = self.page_of_cases(sql!("SELECT * FROM approvals"), filter, now)?;
        self.database.fetch_all(select).await?.iter().map(read_case).collect()
    }

    fn page_of_cases(&self, select: Statement, filter: &ListApprovals, now: Timestamp) -> Result<Statement, Problem> {
        let (at, id) = filter.page.before()?;
        let mut select = select.and("WHERE (created_at, id) < (?, ?)", params![at, id]);
        select = match &filter.session_id {
            None => select.and("AND org = ?", params![self.org]),
            // With `org` outside the brackets, SQLite walks all of the organisation's, and not the two indexes.
            Some(session) => select.and(
                "AND (org = ? AND session_id = ? OR org = ? AND root_session_id = ?)",
                params![self.org, session, self.org, session],
            ),
        };
        select = match filter.status {
            None => select,
            Some(ApprovalStatus::Pending) => select.and("AND status = 'pending' AND expires_at > ?", params![now]),
            Some(ApprovalStatus::Expired) => {
                select.and("AND (status = 'expired' OR status = 'pending' AND expires_at <= ?)", params![now])
            }
            Some(status) => select.and("AND status = ?", params![status.to_string()]),
        };
        let select = select.visible(self.viewer, RING_COLUMNS);
        Ok(select.and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]))
    }

    /// The calls that some other policy put to a person, and that have no final decision in the ledger yet.
    pub(crate) async fn held_by_another(&self, policy: &Digest) -> Result<HashSet<CallId>, Problem> {
        // Two ranges of the index, where `<>` would visit every request that waits.
        let others = "SELECT call_id FROM approvals WHERE org = $1 AND settled = 0 AND policy < $2 UNION ALL
                      SELECT call_id FROM approvals WHERE org = $1 AND settled = 0 AND policy > $2";
        let select = sql!(others, self.org, policy);
        self.database.fetch_all(select).await?.iter().map(|row| row.parse("call_id")).collect()
    }
}

impl Change<'_> {
    pub(crate) async fn case(&mut self, id: &ApprovalId) -> Result<Option<Case>, Problem> {
        self.tx.fetch_optional(select_case(self.org, self.viewer, id)).await?.as_ref().map(read_case).transpose()
    }

    pub(crate) async fn add_case(&mut self, case: &Case, content: &Content) -> Result<(), Problem> {
        let question = &case.question;
        let insert = sql!(
            "INSERT INTO approvals (org, id, session_id, task_id, call_id, tool, fingerprint, tier, reason, requester,
                                    policy, content_bytes, created_at, expires_at, status, root_session_id,
                                    root_task_id, audience, addressee, workspace, routing) VALUES"
        );
        let row = params![
            self.org,
            &question.id,
            &question.session_id,
            &case.task_id,
            &case.call_id,
            Json(&question.tool),
            &question.fingerprint,
            question.tier.to_string(),
            Json(&case.reason),
            &question.requester,
            &case.policy,
            case.content_bytes,
            case.created_at,
            question.expires_at,
            question.status.to_string(),
            case.root.as_ref().map(|root| &root.session_id),
            case.root.as_ref().map(|root| &root.task_id),
            &case.audience,
            addressee(case).as_ref(),
            case.workspace.as_ref(),
            Json(&question.routing),
        ];
        self.tx.execute(insert.rows([row])).await?;
        let insert = sql!("INSERT INTO approval_contents (org, id, arguments, summary, diff) VALUES");
        let row =
            params![self.org, &question.id, Json(&content.arguments), Json(&content.summary), Json(&content.diff)];
        self.tx.execute(insert.rows([row])).await.map(drop)
    }

    pub(crate) async fn update_case(&mut self, case: &Case) -> Result<(), Problem> {
        let question = &case.question;
        let update = sql!(
            "UPDATE approvals SET status = $3, decision = $4, decided_by = $5, ticket = $6, timers = $7, settled = $8,
                                  approved_by = $9
             WHERE org = $1 AND id = $2",
            self.org,
            &question.id,
            question.status.to_string(),
            question.decision.map(|choice| choice.to_string()),
            question.decided_by.as_ref(),
            case.ticket.as_ref(),
            case.timers,
            case.settled,
            Json(&question.approved_by),
        );
        self.tx.execute(update).await.map(drop)
    }

    pub(crate) async fn erase_content(&mut self, id: &ApprovalId) -> Result<(), Problem> {
        let update =
            "UPDATE approval_contents SET arguments = '{}', summary = $1, diff = 'null' WHERE org = $2 AND id = $3";
        self.tx.execute(sql!(update, Json(&schemas::erasure::ERASED), self.org, id)).await.map(drop)
    }

    pub(crate) async fn mark_withdrawn(&mut self, call: &CallId, now: Timestamp) -> Result<(), Problem> {
        self.tx.execute(sql!("DELETE FROM withdrawals WHERE org = $1 AND keep_until < $2", self.org, now)).await?;
        let insert = "INSERT INTO withdrawals (org, call_id, keep_until) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.tx.execute(sql!(insert, self.org, call, now + WITHDRAWAL_LIFETIME)).await.map(drop)
    }

    pub(crate) async fn is_withdrawn(&mut self, call: &CallId) -> Result<bool, Problem> {
        let select = sql!("SELECT call_id FROM withdrawals WHERE org = $1 AND call_id = $2", self.org, call);
        Ok(self.tx.fetch_optional(select).await?.is_some())
    }
}

/// Admins and owners see every approval as it is.
fn addressee(Case { question: Question { routing, requester, .. }, audience, .. }: &Case) -> Option<Audience> {
    match routing.to {
        Approver::Approver => Some(Audience::approvers()),
        // No one stands in a group chat's ring on the dashboard, which is where a capped decision is made.
        Approver::Requester if audience.is_room() => Some(Audience::private(requester)),
        _ => routing.manager.as_ref().map(Audience::private),
    }
}

fn select_case(org: &OrgId, viewer: Option<&Context>, id: &ApprovalId) -> Statement {
    sql!("SELECT * FROM approvals WHERE org = $1 AND id = $2", org, id).visible(viewer, RING_COLUMNS)
}

fn read_case(row: &Row) -> Result<Case, Problem> {
    let root = row.optional("root_task_id", Row::parse)?.zip(row.optional("root_session_id", Row::parse)?);
    Ok(Case {
        question: Question {
            id: row.parse("id")?,
            session_id: row.parse("session_id")?,
            tool: row.json("tool")?,
            fingerprint: row.parse("fingerprint")?,
            tier: row.parse("tier")?,
            status: row.parse("status")?,
            decision: row.optional("decision", Row::parse)?,
            decided_by: row.optional("decided_by", Row::parse)?,
            expires_at: row.time("expires_at")?,
            requester: row.parse("requester")?,
            routing: row.optional("routing", Row::json)?.unwrap_or_default(),
            approved_by: row.optional("approved_by", Row::json)?.unwrap_or_default(),
        },
        task_id: row.parse("task_id")?,
        call_id: row.parse("call_id")?,
        root: root.map(|(task_id, session_id)| TaskRef { task_id, session_id }),
        reason: row.json("reason")?,
        audience: row.parse("audience")?,
        workspace: row.optional("workspace", Row::parse)?,
        policy: row.parse("policy")?,
        content_bytes: row.integer("content_bytes")?,
        created_at: row.time("created_at")?,
        ticket: row.optional("ticket", Row::parse)?,
        timers: row.integer("timers")?,
        settled: row.integer::<i64>("settled")? != 0,
    })
}

#[cfg(test)]
mod tests {
    use kit::sql::Database;
    use schemas::{
        SessionId,
        permissions::ApprovalStatus::{Approved, Expired, Pending},
    };

    use super::*;

    #[tokio::test]
    async fn a_sessions_approvals_are_found_by_index() {
        let (folder, org) = (tempfile::tempdir().unwrap(), OrgId::default());
        let database = Database::sqlite(&folder.path().join("permissions.sqlite")).await.unwrap();
        database.migrate(crate::MIGRATIONS).await.unwrap();
        for status in [None, Some(Pending), Some(Expired), Some(Approved)] {
            let filter = ListApprovals { status, session_id: Some(SessionId::generate()), ..ListApprovals::default() };
            let query = sql!("SELECT * FROM approvals");
            let query = Store::new(&database, &org).page_of_cases(query, &filter, Timestamp::now()).unwrap();
            let plan = database.plan(query).await.unwrap();
            assert!(plan.contains("approvals_by_session") && plan.contains("approvals_by_root"), "{plan}");
        }
    }
}
