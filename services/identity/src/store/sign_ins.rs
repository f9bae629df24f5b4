//! A row is a link until it has a cookie. Either counts only while its key is in `api_keys`.

use kit::sql;
use schemas::{
    Digest, Problem, Timestamp,
    identity::{IssueLink, Principal, SignIn},
};

use super::{Store, principal};

pub(super) const MIGRATION: &str = "
CREATE TABLE sign_ins (
    link_digest TEXT PRIMARY KEY,
    key_digest TEXT NOT NULL,
    cookie_digest TEXT UNIQUE,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);";

impl Store {
    /// Also forgets whatever has expired, since only this makes the table grow.
    pub(crate) async fn add_link(&self, link: &IssueLink, now: Timestamp, until: Timestamp) -> Result<(), Problem> {
        self.0.execute(sql!("DELETE FROM sign_ins WHERE expires_at <= $1", now)).await?;
        let add =
            "INSERT INTO sign_ins (link_digest, key_digest, expires_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.0.execute(sql!(add, &link.link_digest, &link.key_digest, until)).await.map(drop)
    }

    /// When the sign-in ends, if the link went to this cookie, now or at an earlier delivery.
    pub(crate) async fn spend_link(
        &self,
        SignIn { link_digest, cookie_digest }: &SignIn,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<Option<Timestamp>, Problem> {
        let spend = "UPDATE sign_ins SET cookie_digest = $1, expires_at = $2
                     WHERE link_digest = $3 AND cookie_digest IS NULL AND expires_at > $4";
        self.0.execute(sql!(spend, cookie_digest, until, link_digest, now)).await?;
        let find = "SELECT expires_at FROM sign_ins JOIN api_keys ON digest = key_digest
                    WHERE link_digest = $1 AND cookie_digest = $2";
        let row = self.0.fetch_optional(sql!(find, link_digest, cookie_digest)).await?;
        row.map(|row| row.time("expires_at")).transpose()
    }

    pub(crate) async fn signed_in_with(&self, cookie: &Digest, now: Timestamp) -> Result<Option<Principal>, Problem> {
        let find = "SELECT org, actor FROM sign_ins JOIN api_keys ON digest = key_digest
                    WHERE cookie_digest = $1 AND expires_at > $2";
        self.0.fetch_optional(sql!(find, cookie, now)).await?.map(principal).transpose()
    }

    pub(crate) async fn end_sign_in(&self, cookie: &Digest) -> Result<(), Problem> {
        self.0.execute(sql!("DELETE FROM sign_ins WHERE cookie_digest = $1", cookie)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use kit::sql::Database;

    use super::*;
    use crate::store::MIGRATIONS;

    #[tokio::test]
    async fn a_link_goes_to_one_cookie_however_often_it_is_delivered_and_both_expire() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("identity.sqlite")).await.unwrap();
        database.migrate(MIGRATIONS).await.unwrap();
        let (store, at, key_digest) = (Store::new(database.clone()), Timestamp::from_millis, Digest::of("key"));
        store.seed(&key_digest, at(0)).await.unwrap();
        let issue = async |link: &str, now| {
            let link = IssueLink { key_digest, link_digest: Digest::of(link) };
            store.add_link(&link, at(now), at(now + 10)).await.unwrap();
        };
        let spend = async |link: &str, cookie: &str, now| {
            let sign_in = SignIn { link_digest: Digest::of(link), cookie_digest: Digest::of(cookie) };
            store.spend_link(&sign_in, at(now), at(now + 100)).await.unwrap().map(Timestamp::millis)
        };

        issue("prompt", 0).await;
        issue("late", 0).await;
        assert_eq!(spend("prompt", "first", 1).await, Some(101));
        issue("prompt", 2).await;
        assert_eq!((spend("prompt", "first", 3).await, spend("prompt", "second", 3).await), (Some(101), None));
        assert_eq!((spend("late", "third", 10).await, spend("unknown", "third", 3).await), (None, None));
        for (name, now, works) in
            [("first", 100, true), ("first", 101, false), ("second", 3, false), ("late", 3, false)]
        {
            assert_eq!(
                store.signed_in_with(&Digest::of(name), at(now)).await.unwrap().is_some(),
                works,
                "{name} {now}"
            );
        }

        issue("next", 101).await;
        assert_eq!(database.fetch_all(sql!("SELECT link_digest FROM sign_ins")).await.unwrap().len(), 1);
    }
}
