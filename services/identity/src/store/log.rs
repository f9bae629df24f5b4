//! The sign-in log. Every replica counts failures from it, so they share one limit.

use std::time::Duration;

use kit::{params, sql, sql::Json};
use schemas::{
    ActorId, Audience, MessageId, OrgId, Page, PageRequest, Problem, Timestamp,
    audit::{Entrance, SignInRecord},
    page::PAGE_SIZE,
};

use super::{Directory, Store};

pub(super) const MIGRATION: &str = "
CREATE TABLE sign_in_log (
    org TEXT NOT NULL, at BIGINT NOT NULL, id TEXT NOT NULL, audience TEXT, failed_from TEXT, record TEXT NOT NULL,
    PRIMARY KEY (org, at, id));
CREATE INDEX sign_in_failures ON sign_in_log (failed_from, at) WHERE failed_from IS NOT NULL;";

const KEPT: Duration = Duration::from_hours(90 * 24);

impl Store {
    /// Also forgets what is old, since only this makes the table grow.
    pub(crate) async fn log_sign_in(
        &self,
        org: &OrgId,
        actor: Option<&ActorId>,
        entrance: Entrance,
        client: &str,
        refusal: Option<&str>,
    ) -> Result<(), Problem> {
        let (id, at, audience) =
            (MessageId::generate().to_string().replace("msg", "sgn"), Timestamp::now(), actor.map(Audience::private));
        let record = SignInRecord {
            id,
            at,
            entrance,
            actor: actor.cloned(),
            client: client.into(),
            refusal: refusal.map(Into::into),
        };
        let row = params![org, at, &record.id, audience.as_ref(), refusal.map(|_| client), Json(&record)];
        let mut tx = self.0.begin().await?;
        tx.execute(sql!("DELETE FROM sign_in_log WHERE org = $1 AND at < $2", org, Timestamp::now() - KEPT)).await?;
        tx.execute(sql!("INSERT INTO sign_in_log VALUES").rows([row])).await?;
        tx.commit().await
    }

    pub(crate) async fn failures_within(&self, client: &str, span: Duration) -> Result<u64, Problem> {
        let count = sql!(
            "SELECT count(*) AS failures FROM sign_in_log WHERE failed_from = $1 AND at > $2",
            client,
            Timestamp::now() - span
        );
        self.0.fetch_optional(count).await?.map_or(Ok(0), |row| row.integer("failures"))
    }
}

impl Directory<'_> {
    pub(crate) async fn sign_ins(self, page: &PageRequest) -> Result<Page<SignInRecord>, Problem> {
        let (at, id) = page.before()?;
        let select =
            sql!("SELECT record FROM sign_in_log WHERE org = $1 AND (at, id) < ($2, $3)", &self.context.org, at, id);
        let select = select
            .visible(self.context, &["audience"])
            .and("ORDER BY at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let records =
            self.database.fetch_all(select).await?.iter().map(|row| row.json("record")).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(records, |record: &SignInRecord| (record.at, &record.id)))
    }
}
