//! Each person's inbox.

use kit::{
    params, sql,
    sql::{Json, Row},
};
use schemas::{ActorId, NoticeId, OrgId, Page, PageRequest, Problem, SessionId, inbox::Notice};

use super::{Change, View, newest_first, record};

pub(super) const TABLE: &str = "
CREATE TABLE notices (
    id TEXT PRIMARY KEY, org TEXT NOT NULL, reader TEXT NOT NULL, is_read BIGINT NOT NULL, session_id TEXT,
    created_at BIGINT NOT NULL, record TEXT NOT NULL);
CREATE INDEX notices_by_reader ON notices (org, reader, created_at, id);
CREATE INDEX notices_by_session ON notices (session_id);";

/// The host's service account can have no key, so the owner reads for it.
fn reader(org: &OrgId, actor: &ActorId) -> ActorId {
    if actor.is_built_in() && *org == OrgId::default() { ActorId::owner() } else { actor.clone() }
}

impl View<'_> {
    pub(crate) async fn notices(self, only_unread: bool, page: &PageRequest) -> Result<Page<Notice>, Problem> {
        let select = "SELECT is_read, record FROM notices WHERE org = $1 AND reader = $2 AND is_read <= $3";
        let select = newest_first(sql!(select, &self.viewer.org, &self.viewer.actor, !only_unread), page)?;
        let notice = |row: &Row| Ok(Notice { is_read: row.integer::<u8>("is_read")? == 1, ..record(row)? });
        let items = self.database.fetch_all(select).await?.iter().map(notice).collect::<Result<_, Problem>>()?;
        Ok(Page::newest_first(items, |notice| (notice.created_at, notice.id.as_str())))
    }

    pub(crate) async fn mark_read(self, id: Option<&NoticeId>) -> Result<u64, Problem> {
        let update =
            sql!("UPDATE notices SET is_read = 1 WHERE org = $1 AND reader = $2", &self.viewer.org, &self.viewer.actor);
        let Some(id) = id else { return self.database.execute(update.and("AND is_read = 0", Vec::new())).await };
        Some(self.database.execute(update.and("AND id = ?", params![id])).await?)
            .filter(|marked| *marked > 0)
            .ok_or_else(|| Problem::not_found("notice", id))
    }
}

impl Change {
    pub(crate) async fn add_notice(&mut self, person: &ActorId, notice: &Notice) -> Result<(), Problem> {
        let row = params![
            &notice.id,
            &self.org,
            &reader(&self.org, person),
            false,
            notice.session_id.as_ref(),
            notice.created_at,
            Json(notice)
        ];
        self.upsert("INSERT INTO notices VALUES", vec![row], "ON CONFLICT DO NOTHING").await
    }

    pub(crate) async fn erase_inbox(&mut self, person: &ActorId) -> Result<(), Problem> {
        self.tx.execute(sql!("DELETE FROM notices WHERE org = $1 AND reader = $2", &self.org, person)).await.map(drop)
    }

    /// With its wake-ups' prompts, and what was to be delivered of it.
    pub(crate) async fn erase_news_of(&mut self, session: &SessionId) -> Result<(), Problem> {
        for delete in [
            "DELETE FROM notices WHERE session_id = $1 AND org = $2",
            "DELETE FROM parcels WHERE run_id IN (SELECT id FROM runs WHERE session_id = $1 AND org = $2)",
        ] {
            self.tx.execute(sql!(delete, session, &self.org)).await?;
        }
        for plan in self.plans(|select| select.and("AND session_id = ?", params![session])).await? {
            self.erase(&plan.schedule.id).await?;
        }
        Ok(())
    }
}
