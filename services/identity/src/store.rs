//! All of this service's SQL.

mod sign_ins;

use kit::{
    outbox::{self, Outgoing},
    sql,
    sql::{Database, Row, Transaction},
};
use schemas::{ActorId, Code, Context, Digest, OrgId, Problem, Timestamp, identity::Principal, receipts::RecordNote};

pub(crate) const MIGRATIONS: &[&str] = &[KEYS, outbox::MIGRATION, RETIRED_KEYS, sign_ins::MIGRATION];

const KEYS: &str = "
CREATE TABLE organisations (org TEXT PRIMARY KEY, created_at BIGINT NOT NULL);
CREATE TABLE api_keys (
    digest TEXT PRIMARY KEY,
    org TEXT NOT NULL REFERENCES organisations (org),
    actor TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_holder ON api_keys (org, actor);";

const RETIRED_KEYS: &str = "CREATE TABLE retired_keys (digest TEXT PRIMARY KEY, retired_at BIGINT NOT NULL);";

const OWNER_LOCK: &str = "owner key";

/// Not scoped to an organisation, because a key is what names one.
pub(crate) struct Store(Database);

impl Store {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// Makes the `default` organisation and the owner's key, unless the owner has one: a key that has been
    /// replaced must not come back from an old credentials file.
    pub(crate) async fn seed(&self, owner_key: &Digest, now: Timestamp) -> Result<(), Problem> {
        let (org, owner) = (OrgId::default(), ActorId::owner());
        let mut tx = self.0.begin().await?;
        tx.lock([OWNER_LOCK]).await?;
        let keys = sql!("SELECT digest FROM api_keys WHERE org = $1 AND actor = $2", &org, &owner);
        if tx.fetch_optional(keys).await?.is_none() {
            let add_org = "INSERT INTO organisations (org, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            tx.execute(sql!(add_org, &org, now)).await?;
            add_owner_key(&mut tx, owner_key, now).await?;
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
            add_owner_key(&mut tx, key, now).await?;
            outbox::put(&mut tx, &note.key.clone(), now, &Outgoing::Note { context, note }).await?;
        }
        tx.commit().await
    }

    pub(crate) async fn holder_of(&self, key: &Digest) -> Result<Option<Principal>, Problem> {
        let row = self.0.fetch_optional(sql!("SELECT org, actor FROM api_keys WHERE digest = $1", key)).await?;
        row.map(principal).transpose()
    }
}

fn principal(row: Row) -> Result<Principal, Problem> {
    Ok(Principal { org: row.parse("org")?, actor: row.parse("actor")? })
}

async fn add_owner_key(tx: &mut Transaction, key: &Digest, now: Timestamp) -> Result<(), Problem> {
    let insert = "INSERT INTO api_keys (digest, org, actor, created_at) VALUES ($1, $2, $3, $4)";
    tx.execute(sql!(insert, key, &OrgId::default(), &ActorId::owner(), now)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let owner = Principal { org: OrgId::default(), actor: ActorId::owner() };
        assert_eq!(store.holder_of(&first).await, Ok(Some(owner)));
        assert_eq!(store.holder_of(&second).await, Ok(None));
    }

    #[tokio::test]
    async fn a_store_of_the_first_format_takes_resets_and_no_repeat_brings_a_key_back() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("identity.sqlite")).await.unwrap();
        database.migrate(&[KEYS]).await.unwrap();
        let (store, now) = (Store::new(database.clone()), Timestamp::now());
        store.seed(&Digest::of("first"), now).await.unwrap();
        database.migrate(MIGRATIONS).await.unwrap();

        for (name, accepted) in [("second", true), ("second", true), ("third", true), ("second", false)] {
            let note = RecordNote { key: name.into(), session_id: None, topic: "reset".into(), facts: [].into() };
            let reset = store.replace_owner_key(&Digest::of(name), Context::system(OrgId::default()), note, now).await;
            assert_eq!(reset.is_ok(), accepted, "{name}");
        }
        store.seed(&Digest::of("first"), now).await.unwrap();
        for (name, works) in [("first", false), ("second", false), ("third", true)] {
            assert_eq!(store.holder_of(&Digest::of(name)).await.unwrap().is_some(), works, "{name}");
        }
        assert_eq!(database.fetch_all(sql!("SELECT name FROM outbox")).await.unwrap().len(), 2);
    }
}
