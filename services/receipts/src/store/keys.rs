//! The key registry. Rows are only ever added: one when a key comes into use, and one if it is compromised.

use kit::{sql, sql::Json};
use schemas::{Problem, Timestamp, receipts::PublicKey};

use super::Store;

pub(super) const MIGRATION: &str = "
CREATE TABLE signing_keys (
    position BIGINT PRIMARY KEY, keyid TEXT NOT NULL, compromised BIGINT NOT NULL, at BIGINT NOT NULL,
    public_key TEXT NOT NULL, UNIQUE (keyid, compromised));";

impl Store {
    /// In the order in which they came into use.
    pub(crate) async fn keys(&self) -> Result<Vec<PublicKey>, Problem> {
        let mut keys = Vec::<PublicKey>::new();
        for row in self.0.fetch_all(sql!("SELECT public_key FROM signing_keys ORDER BY position")).await? {
            let key: PublicKey = row.json("public_key")?;
            match keys.iter_mut().find(|known| known.keyid == key.keyid) {
                Some(known) => known.compromised |= key.compromised,
                None => keys.push(key),
            }
        }
        Ok(keys)
    }

    /// A repeat adds nothing.
    pub(crate) async fn register(&self, key: &PublicKey) -> Result<(), Problem> {
        let insert = "INSERT INTO signing_keys SELECT coalesce(max(position), 0) + 1, $1, $2, $3, $4 FROM signing_keys
                      WHERE 1 = 1 ON CONFLICT (keyid, compromised) DO NOTHING";
        let mut tx = self.0.begin().await?;
        tx.lock(["signing keys"]).await?;
        tx.execute(sql!(insert, &key.keyid, key.compromised, Timestamp::now(), Json(key))).await?;
        tx.commit().await
    }
}
