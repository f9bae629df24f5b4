//! API keys. An invitation or a provider's sign-in has a row here too, with a digest that is no key's, so that
//! everything by which a person comes in ends in one way. An ended key keeps its row, so its use is logged as theirs.

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    ActorId, Audience, Context, Digest, KeyId, OrgId, Page, PageRequest, Problem, Timestamp, access::KeyScope,
    audit::Entrance, keys::ApiKey, page::PAGE_SIZE,
};

use super::{Change, Directory, Store};

pub(super) const TABLES: &str = "
CREATE TABLE organisations (org TEXT PRIMARY KEY, created_at BIGINT NOT NULL);
CREATE TABLE api_keys (
    digest TEXT PRIMARY KEY,
    org TEXT NOT NULL REFERENCES organisations (org),
    actor TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_holder ON api_keys (org, actor);";

/// Null `scopes` are all of them.
pub(super) const SCOPES: &str = "
ALTER TABLE api_keys ADD COLUMN id TEXT NOT NULL DEFAULT '';
ALTER TABLE api_keys ADD COLUMN name TEXT NOT NULL DEFAULT 'First key';
ALTER TABLE api_keys ADD COLUMN scopes TEXT;
ALTER TABLE api_keys ADD COLUMN expires_at BIGINT;
ALTER TABLE api_keys ADD COLUMN revoked BIGINT NOT NULL DEFAULT 0;
ALTER TABLE api_keys ADD COLUMN entrance TEXT NOT NULL DEFAULT 'key';
ALTER TABLE api_keys ADD COLUMN audience TEXT NOT NULL DEFAULT 'private:owner';
UPDATE api_keys SET id = substr(digest, 1, 16);
CREATE INDEX api_keys_by_age ON api_keys (org, created_at, id);";

pub(crate) struct Key {
    pub(crate) org: OrgId,
    pub(crate) listed: ApiKey,
    pub(crate) entrance: Entrance,
    pub(crate) is_revoked: bool,
}

impl Store {
    pub(crate) async fn key(&self, digest: &Digest) -> Result<Option<Key>, Problem> {
        self.0
            .fetch_optional(sql!("SELECT * FROM api_keys WHERE digest = $1", digest))
            .await?
            .as_ref()
            .map(key)
            .transpose()
    }
}

impl Directory<'_> {
    /// Those in force.
    pub(crate) async fn keys(self, page: &PageRequest) -> Result<Page<ApiKey>, Problem> {
        let (at, id) = page.before()?;
        let select = seen_by(self.context).and(
            "AND revoked = 0 AND (expires_at IS NULL OR expires_at > ?) AND (created_at, id) < (?, ?)
             ORDER BY created_at DESC, id DESC LIMIT ?",
            params![Timestamp::now(), at, id, PAGE_SIZE + 1],
        );
        let keys = self.database.fetch_all(select).await?.iter().map(listed).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(keys, |key: &ApiKey| (key.created_at, key.id.as_str())))
    }
}

impl Change<'_> {
    pub(crate) async fn key(&mut self, id: &KeyId) -> Result<ApiKey, Problem> {
        let row = self.tx.fetch_optional(seen_by(self.context).and("AND id = ?", params![id])).await?;
        listed(&row.ok_or_else(|| Problem::not_found("key", id))?)
    }

    /// False if it was there already.
    pub(crate) async fn add_key(&mut self, digest: &Digest, key: &ApiKey, entrance: Entrance) -> Result<bool, Problem> {
        Ok(self.tx.execute(insert(&self.context.org, digest, key, entrance)).await? > 0)
    }

    /// False if it was revoked already.
    pub(crate) async fn revoke_key(&mut self, id: &KeyId) -> Result<bool, Problem> {
        let update = "UPDATE api_keys SET revoked = 1 WHERE org = $1 AND id = $2 AND revoked = 0";
        Ok(self.tx.execute(sql!(update, &self.context.org, id)).await? > 0)
    }

    pub(crate) async fn end_keys_of(&mut self, holder: &ActorId) -> Result<(), Problem> {
        let update = "UPDATE api_keys SET revoked = 1 WHERE org = $1 AND actor = $2";
        self.tx.execute(sql!(update, &self.context.org, holder)).await.map(drop)
    }
}

fn seen_by(context: &Context) -> Statement {
    sql!("SELECT * FROM api_keys WHERE org = $1 AND entrance = 'key'", &context.org).visible(context, &["audience"])
}

pub(super) fn insert(org: &OrgId, digest: &Digest, key: &ApiKey, entrance: Entrance) -> Statement {
    let ApiKey { id, name, holder, scopes, created_at, expires_at } = key;
    let scopes =
        if scopes.len() == KeyScope::ALL.len() { None::<String>.into() } else { kit::sql::Param::from(Json(scopes)) };
    let (entrance, audience) = (entrance.to_string(), Audience::private(holder));
    sql!(
        "INSERT INTO api_keys (digest, org, actor, created_at, id, name, scopes, expires_at, entrance, audience) VALUES"
    )
    .rows([params![digest, org, holder, *created_at, id, name, scopes, *expires_at, entrance, &audience]])
    .and("ON CONFLICT DO NOTHING", params![])
}

pub(super) fn key(row: &Row) -> Result<Key, Problem> {
    let is_revoked = row.integer::<i64>("revoked")? != 0;
    Ok(Key { org: row.parse("org")?, listed: listed(row)?, entrance: row.parse("entrance")?, is_revoked })
}

fn listed(row: &Row) -> Result<ApiKey, Problem> {
    Ok(ApiKey {
        id: row.parse("id")?,
        name: row.text("name")?,
        holder: row.parse("actor")?,
        scopes: row.optional("scopes", Row::json)?.unwrap_or_else(|| KeyScope::ALL.iter().copied().collect()),
        created_at: row.time("created_at")?,
        expires_at: row.optional("expires_at", Row::time)?,
    })
}
