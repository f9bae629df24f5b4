//! All of this service's SQL.

use kit::{sql, sql::Database};
use schemas::{ActorId, Digest, OrgId, Problem, Timestamp, identity::Principal};

pub(crate) const MIGRATIONS: &[&str] = &["
CREATE TABLE organisations (org TEXT PRIMARY KEY, created_at BIGINT NOT NULL);
CREATE TABLE api_keys (
    digest TEXT PRIMARY KEY,
    org TEXT NOT NULL REFERENCES organisations (org),
    actor TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_holder ON api_keys (org, actor);"];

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
        tx.lock(["owner key"]).await?;
        let keys = sql!("SELECT digest FROM api_keys WHERE org = $1 AND actor = $2", &org, &owner);
        if tx.fetch_optional(keys).await?.is_none() {
            let add_org = "INSERT INTO organisations (org, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            tx.execute(sql!(add_org, &org, now)).await?;
            let add_key = "INSERT INTO api_keys (digest, org, actor, created_at) VALUES ($1, $2, $3, $4)";
            tx.execute(sql!(add_key, owner_key, &org, &owner, now)).await?;
        }
        tx.commit().await
    }

    pub(crate) async fn holder_of(&self, key: &Digest) -> Result<Option<Principal>, Problem> {
        let row = self.0.fetch_optional(sql!("SELECT org, actor FROM api_keys WHERE digest = $1", key)).await?;
        row.map(|row| Ok(Principal { org: row.parse("org")?, actor: row.parse("actor")? })).transpose()
    }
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
}
