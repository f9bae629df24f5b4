//! All of this service's SQL.

mod approvals;
mod grants;
mod incidents;
mod policies;
mod revocations;
mod safeguards;
mod switches;

pub(crate) use approvals::{Case, Content};
pub(crate) use incidents::Counter;
use kit::{
    outbox::{self, Outgoing},
    sql::{Database, Transaction},
};
pub(crate) use revocations::Standing;
use schemas::{Context, OrgId, Problem, Timestamp, receipts::RecordNote};

pub const MIGRATIONS: &[&str] = &[
    outbox::MIGRATION,
    approvals::MIGRATION,
    grants::MIGRATION,
    revocations::MIGRATION,
    approvals::ROOTS,
    approvals::RINGS,
    grants::HOLDERS,
    policies::MIGRATION,
    switches::MIGRATION,
    incidents::MIGRATION,
    safeguards::MIGRATION,
    grants::SCHEDULES,
];

pub(crate) fn watch(database: &Database) {
    kit::metrics::watch_waiting(database, "approval", |now| {
        let select = "SELECT COUNT(*) AS waiting, MIN(created_at) AS oldest FROM approvals
                      WHERE settled = 0 AND status = 'pending' AND expires_at > $1";
        kit::sql!(select, now)
    });
    kit::metrics::watch_waiting(database, "incident", |_| {
        kit::sql!("SELECT COUNT(*) AS waiting, MIN(created_at) AS oldest FROM incidents WHERE status = 'open'")
    });
}

/// One organisation's rows.
pub(crate) struct Store<'a> {
    database: &'a Database,
    org: &'a OrgId,
    viewer: Option<&'a Context>,
}

/// A transaction on one organisation's rows.
pub(crate) struct Change<'a> {
    tx: Transaction,
    org: &'a OrgId,
    viewer: Option<&'a Context>,
}

impl<'a> Store<'a> {
    pub(crate) fn new(database: &'a Database, org: &'a OrgId) -> Self {
        Self { database, org, viewer: None }
    }

    /// Only the approvals and grants that a caller sees.
    pub(crate) fn seen_by(self, caller: &'a Context) -> Self {
        Self { viewer: Some(caller), ..self }
    }

    pub(crate) fn org(&self) -> &OrgId {
        self.org
    }

    /// Replicas take turns within an organisation. Changes here follow people, so they are few.
    pub(crate) async fn change(&self) -> Result<Change<'a>, Problem> {
        let mut tx = self.database.begin().await?;
        tx.lock([format!("permissions:{}", self.org)]).await?;
        Ok(Change { tx, org: self.org, viewer: self.viewer })
    }
}

impl Change<'_> {
    pub(crate) fn org(&self) -> &OrgId {
        self.org
    }

    pub(crate) async fn send_at(&mut self, name: &str, due_at: Timestamp, message: &Outgoing) -> Result<(), Problem> {
        outbox::put(&mut self.tx, &format!("{}:{name}", self.org), due_at, message).await
    }

    /// Has the change receipted once it is committed.
    pub(crate) async fn note(&mut self, context: &Context, note: RecordNote, now: Timestamp) -> Result<(), Problem> {
        let name = note.key.clone();
        self.send_at(&name, now, &Outgoing::Note { context: context.without_access(), note }).await
    }

    /// The same, for the audit log.
    pub(crate) async fn audit<'f>(
        &mut self,
        context: &Context,
        action: &str,
        facts: impl IntoIterator<Item = (&'f str, String)>,
    ) -> Result<(), Problem> {
        kit::audit::note(&mut self.tx, context, action, facts).await
    }

    pub(crate) async fn unsend(&mut self, name: &str) -> Result<(), Problem> {
        outbox::remove(&mut self.tx, &format!("{}:{name}", self.org)).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        self.tx.commit().await
    }
}
