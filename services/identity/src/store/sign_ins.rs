//! A row is a link until it has a cookie. Either counts only while its key is in `api_keys`.

use kit::sql;
use schemas::{
    ActorId, Digest, Problem, Timestamp,
    audit::Entrance,
    identity::{IssueLink, SignIn},
};

use super::{Change, Key, Store, keys::key};
use crate::keys::unscoped;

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
        SignIn { link_digest, cookie_digest, .. }: &SignIn,
        now: Timestamp,
        until: Timestamp,
    ) -> Result<Option<Timestamp>, Problem> {
        let spend = "UPDATE sign_ins SET cookie_digest = $1, expires_at = $2
                     WHERE link_digest = $3 AND cookie_digest IS NULL AND expires_at > $4";
        self.0.execute(sql!(spend, cookie_digest, until, link_digest, now)).await?;
        let find = "SELECT sign_ins.expires_at FROM sign_ins JOIN api_keys ON digest = key_digest
                    WHERE link_digest = $1 AND cookie_digest = $2";
        let row = self.0.fetch_optional(sql!(find, link_digest, cookie_digest)).await?;
        row.map(|row| row.time("expires_at")).transpose()
    }

    pub(crate) async fn key_of_sign_in(&self, cookie: &Digest, now: Timestamp) -> Result<Option<Key>, Problem> {
        let find = "SELECT api_keys.* FROM sign_ins JOIN api_keys ON digest = key_digest
                    WHERE cookie_digest = $1 AND sign_ins.expires_at > $2";
        self.0.fetch_optional(sql!(find, cookie, now)).await?.as_ref().map(key).transpose()
    }

    pub(crate) async fn end_sign_in(&self, cookie: &Digest) -> Result<(), Problem> {
        self.0.execute(sql!("DELETE FROM sign_ins WHERE cookie_digest = $1", cookie)).await.map(drop)
    }
}

impl Change<'_> {
    /// Takes the place of the person's unspent invitations. False if it was stored already.
    pub(crate) async fn invite(
        &mut self,
        person: &ActorId,
        link: &Digest,
        until: Timestamp,
        at_most: Timestamp,
    ) -> Result<bool, Problem> {
        let Some(key) = self.add_stand_in(person, link, Entrance::Invitation, at_most).await? else { return Ok(false) };
        let withdraw = "DELETE FROM sign_ins WHERE cookie_digest IS NULL AND key_digest IN
                        (SELECT digest FROM api_keys WHERE org = $1 AND actor = $2 AND entrance = 'invitation')";
        self.tx.execute(sql!(withdraw, &self.context.org, person)).await?;
        self.tx.execute(sql!("INSERT INTO sign_ins VALUES ($1, $2, NULL, $3)", link, &key, until)).await.map(|_| true)
    }

    /// A sign-in that no link came before.
    pub(crate) async fn open_sign_in(
        &mut self,
        person: &ActorId,
        cookie: &Digest,
        until: Timestamp,
    ) -> Result<(), Problem> {
        // They may have been disabled while their provider was asked.
        if !self.person(person).await?.disabled
            && let Some(key) = self.add_stand_in(person, cookie, Entrance::Oidc, until).await?
        {
            self.tx.execute(sql!("INSERT INTO sign_ins VALUES ($1, $1, $2, $3)", &key, cookie, until)).await?;
        }
        Ok(())
    }

    /// A key that no one can show, for a link or a cookie. Also forgets the like that have expired.
    async fn add_stand_in(
        &mut self,
        person: &ActorId,
        of: &Digest,
        entrance: Entrance,
        until: Timestamp,
    ) -> Result<Option<Digest>, Problem> {
        let (org, now) = (&self.context.org, Timestamp::now());
        self.tx.execute(sql!("DELETE FROM sign_ins WHERE expires_at <= $1", now)).await?;
        self.tx
            .execute(sql!("DELETE FROM api_keys WHERE org = $1 AND entrance <> 'key' AND expires_at <= $2", org, now))
            .await?;
        // Reversed, it is the digest of no text that anyone can find.
        let digest: Digest = of.to_string().chars().rev().collect::<String>().parse().map_err(Problem::internal)?;
        Ok(self.add_key(&digest, &unscoped(&digest, person, Some(until)), entrance).await?.then_some(digest))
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
            let sign_in =
                SignIn { link_digest: Digest::of(link), cookie_digest: Digest::of(cookie), client: String::new() };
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
                store.key_of_sign_in(&Digest::of(name), at(now)).await.unwrap().is_some(),
                works,
                "{name} {now}"
            );
        }

        issue("next", 101).await;
        assert_eq!(database.fetch_all(sql!("SELECT link_digest FROM sign_ins")).await.unwrap().len(), 1);
    }
}
