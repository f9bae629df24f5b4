//! The key of the installation's owner, which the host's files hold too.

use kit::{
    outbox::{self, Outgoing},
    sql,
    sql::Transaction,
};
use schemas::{
    ActorId, Code, Context, Digest, OrgId, Problem, Timestamp, audit::Entrance, orgs::Org, receipts::RecordNote,
};

use super::{Store, keys::insert};
use crate::keys::unscoped;

pub(super) const MIGRATION: &str = "CREATE TABLE retired_keys (digest TEXT PRIMARY KEY, retired_at BIGINT NOT NULL);";

const OWNER_LOCK: &str = "owner key";

impl Store {
    /// Makes the `default` organisation and the owner's key, unless the owner has one: a key that has been
    /// replaced must not come back from an old credentials file.
    pub(crate) async fn seed(&self, owner_key: &Digest, now: Timestamp) -> Result<(), Problem> {
        let (org, owner) = (OrgId::default(), ActorId::owner());
        let host = Context::system(org.clone());
        let mut change = self.of(&host).change().await?;
        change
            .found(&Org { id: org.clone(), name: org.to_string(), quotas: Default::default(), created_at: now })
            .await?;
        let mut tx = change.tx;
        tx.lock([OWNER_LOCK]).await?;
        let keys = sql!("SELECT digest FROM api_keys WHERE org = $1 AND actor = $2", &org, &owner);
        if tx.fetch_optional(keys).await?.is_none() {
            add_owner_key(&mut tx, owner_key).await?;
        }
        tx.commit().await
    }

    /// Retires the owner's keys for this one, and queues the receipt, in one transaction. A repeat changes nothing,
    /// even one that arrives after a later reset.
    pub(crate) async fn replace_owner_key(
        &self,
        key: &Digest,
        context: Context,
        note: RecordNote,
        now: Timestamp,
    ) -> Result<(), Problem> {
        let (org, owner) = (OrgId::default(), ActorId::owner());
        let mut tx = self.0.begin().await?;
        tx.lock([OWNER_LOCK]).await?;
        if tx.fetch_optional(sql!("SELECT digest FROM retired_keys WHERE digest = $1", key)).await?.is_some() {
            return Err(Problem::new(Code::AlreadyDecided, "that key has been replaced already"));
        }
        if tx.fetch_optional(sql!("SELECT digest FROM api_keys WHERE digest = $1", key)).await?.is_none() {
            let retire = "INSERT INTO retired_keys (digest, retired_at)
                          SELECT digest, $1 FROM api_keys WHERE org = $2 AND actor = $3";
            tx.execute(sql!(retire, now, &org, &owner)).await?;
            tx.execute(sql!("DELETE FROM api_keys WHERE org = $1 AND actor = $2", &org, &owner)).await?;
            add_owner_key(&mut tx, key).await?;
            outbox::put(&mut tx, &note.key.clone(), now, &Outgoing::Note { context, note }).await?;
        }
        tx.commit().await
    }
}

async fn add_owner_key(tx: &mut Transaction, digest: &Digest) -> Result<(), Problem> {
    tx.execute(insert(&OrgId::default(), digest, &unscoped(digest, &ActorId::owner(), None), Entrance::Key))
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use kit::sql::Database;

    use super::*;
    use crate::store::{MIGRATIONS, keys::TABLES};

    #[tokio::test]
    async fn only_the_first_seed_makes_an_owner_key() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("identity.sqlite")).await.unwrap();
        database.migrate(MIGRATIONS).await.unwrap();
        let store = Store::new(database);
        let (first, second) = (Digest::of("first"), Digest::of("second"));
        for key in [&first, &first, &second] {
            store.seed(key, Timestamp::now()).await.unwrap();
        }
        let key = store.key(&first).await.unwrap().unwrap();
        assert_eq!((key.org, key.listed.holder), (OrgId::default(), ActorId::owner()));
        assert!(store.key(&second).await.unwrap().is_none());
    }

    #[tokio::test]
    async fn a_store_of_the_first_format_takes_resets_and_no_repeat_brings_a_key_back() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("identity.sqlite")).await.unwrap();
        database.migrate(&[TABLES]).await.unwrap();
        let (store, now) = (Store::new(database.clone()), Timestamp::now());
        database.execute(sql!("INSERT INTO organisations VALUES ('default', 0)")).await.unwrap();
        database
            .execute(sql!("INSERT INTO api_keys VALUES ($1, 'default', 'owner', 0)", &Digest::of("first")))
            .await
            .unwrap();
        database.migrate(MIGRATIONS).await.unwrap();

        for (name, accepted) in [("second", true), ("second", true), ("third", true), ("second", false)] {
            let note = RecordNote { key: name.into(), session_id: None, topic: "reset".into(), facts: [].into() };
            let reset = store.replace_owner_key(&Digest::of(name), Context::system(OrgId::default()), note, now).await;
            assert_eq!(reset.is_ok(), accepted, "{name}");
        }
        store.seed(&Digest::of("first"), now).await.unwrap();
        for (name, works) in [("first", false), ("second", false), ("third", true)] {
            assert_eq!(store.key(&Digest::of(name)).await.unwrap().is_some(), works, "{name}");
        }
        assert_eq!(database.fetch_all(sql!("SELECT name FROM outbox")).await.unwrap().len(), 2);
    }
}
