//! The servers. One that is removed keeps its row until `tools` has forgotten it.

use kit::{
    sql,
    sql::{Row, Statement},
};
use schemas::{
    ActorId, Context, OrgId, Problem, ServerName,
    mcp::{ServerSettings, ServerStatus},
};
use serde::{Deserialize, Serialize};

use super::{Change, Store, new_edition};

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) org: OrgId,
    pub(crate) name: ServerName,
    pub(crate) settings: ServerSettings,
    /// Changes with the settings.
    pub(crate) edition: String,
    pub(crate) is_configured: bool,
    /// The installation's owner has named it, so it may be at a private address.
    pub(crate) is_trusted: bool,
    pub(crate) lister: Option<ActorId>,
    pub(crate) health: Option<Health>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) status: ServerStatus,
    pub(crate) revision: Option<String>,
    pub(crate) tools: usize,
    pub(crate) trouble: Option<String>,
}

/// Every organisation's servers.
#[derive(Default)]
pub(crate) struct Inventory {
    pub(crate) present: Vec<Server>,
    pub(crate) removed: Vec<(OrgId, ServerName)>,
}

impl Server {
    pub(crate) fn source(&self) -> String {
        format!("{}{}", schemas::outside::MCP, self.name)
    }

    /// What a person's secrets are bound to, so that none follows the name to another address.
    pub(crate) fn place(&self, kind: &str) -> String {
        format!("{kind} {} {}", self.name, self.settings.url.as_deref().unwrap_or_default())
    }
}

impl Store {
    pub(crate) fn is_configured(&self, org: &OrgId, name: &ServerName) -> bool {
        self.configured.contains_key(&(org.clone(), name.clone()))
    }

    /// Whoever starts last says which servers the configuration has.
    pub(crate) async fn adopt_configuration(&self) -> Result<(), Problem> {
        let mut tx = self.database.begin().await?;
        tx.lock(["configuration"]).await?;
        tx.execute(sql!("UPDATE servers SET is_removed = 1 WHERE settings IS NULL")).await?;
        for (org, name) in self.configured.keys() {
            let upsert = "INSERT INTO servers VALUES ($1, $2, NULL, '', 1, 0, NULL, NULL) ON CONFLICT (org, name)
                          DO UPDATE SET settings = NULL, edition = '', is_trusted = 1, is_removed = 0, health = NULL";
            tx.execute(sql!(upsert, org, name)).await?;
        }
        tx.commit().await
    }

    pub(crate) async fn server(&self, org: &OrgId, name: &ServerName) -> Result<Server, Problem> {
        let select = sql!("SELECT * FROM servers WHERE org = $1 AND name = $2 AND is_removed = 0", org, name);
        self.servers(select).await?.pop().ok_or_else(|| Problem::not_found("MCP server", name))
    }

    pub(crate) async fn servers_of(&self, org: &OrgId) -> Result<Vec<Server>, Problem> {
        self.servers(sql!("SELECT * FROM servers WHERE org = $1 AND is_removed = 0 ORDER BY name", org)).await
    }

    pub(crate) async fn inventory(&self) -> Result<Inventory, Problem> {
        let mut all = Inventory::default();
        for row in self.database.fetch_all(sql!("SELECT * FROM servers")).await? {
            if row.integer::<u8>("is_removed")? == 1 {
                all.removed.push((row.parse("org")?, row.parse("name")?));
            } else {
                all.present.extend(self.read_server(&row)?);
            }
        }
        Ok(all)
    }

    async fn servers(&self, select: Statement) -> Result<Vec<Server>, Problem> {
        self.database.fetch_all(select).await?.iter().filter_map(|row| self.read_server(row).transpose()).collect()
    }

    /// Nothing, for one that only another replica's configuration has.
    fn read_server(&self, row: &Row) -> Result<Option<Server>, Problem> {
        let (org, name): (OrgId, ServerName) = (row.parse("org")?, row.parse("name")?);
        let sealed = row.optional("settings", Row::text)?;
        let settings = match &sealed {
            Some(sealed) => self.vault.of(&Context::system(org.clone())).unseal(name.as_str(), sealed)?,
            None => self.configured.get(&(org.clone(), name.clone())).cloned(),
        };
        let Some(settings) = settings else { return Ok(None) };
        Ok(Some(Server {
            org,
            name,
            settings,
            edition: row.text("edition")?,
            is_configured: sealed.is_none(),
            is_trusted: row.integer::<u8>("is_trusted")? == 1,
            lister: row.optional("lister", Row::parse)?,
            health: row.optional("health", Row::json)?,
        }))
    }

    pub(crate) async fn set_health(&self, server: &Server, health: &Health) -> Result<(), Problem> {
        let health = serde_json::to_string(health).map_err(Problem::internal)?;
        let update = "UPDATE servers SET health = $4 WHERE org = $1 AND name = $2 AND edition = $3 AND (health IS NULL OR health <> $4)";
        self.database.execute(sql!(update, &server.org, &server.name, &server.edition, health)).await.map(drop)
    }

    /// Unless someone else has taken their place.
    pub(crate) async fn drop_lister(&self, server: &Server, lister: &ActorId) -> Result<(), Problem> {
        let update = "UPDATE servers SET lister = NULL WHERE org = $1 AND name = $2 AND lister = $3";
        self.database.execute(sql!(update, &server.org, &server.name, lister)).await.map(drop)
    }

    /// Another replica may have done this already, and the name may be a new server's by now.
    pub(crate) async fn forget_removed(&self, org: &OrgId, name: &ServerName) -> Result<(), Problem> {
        let mut tx = self.database.begin().await?;
        if tx.execute(sql!("DELETE FROM servers WHERE org = $1 AND name = $2 AND is_removed = 1", org, name)).await? > 0
        {
            tx.execute(delete_grants(org, name)).await?;
        }
        tx.commit().await
    }
}

impl Change<'_> {
    /// False while a server of that name is being removed.
    pub(crate) async fn save_server(
        &mut self,
        name: &ServerName,
        settings: &ServerSettings,
        is_trusted: bool,
    ) -> Result<bool, Problem> {
        let org = &self.context.org;
        let sealed = self.vault.of(&Context::system(org.clone())).seal(name.as_str(), settings)?;
        let upsert = "INSERT INTO servers VALUES ($1, $2, $3, $4, $5, 0, NULL, NULL) ON CONFLICT (org, name) DO UPDATE
                      SET settings = excluded.settings, edition = excluded.edition, is_trusted = excluded.is_trusted, health = NULL
                      WHERE servers.is_removed = 0";
        Ok(self.tx.execute(sql!(upsert, org, name, sealed, new_edition(), is_trusted)).await? > 0)
    }

    pub(crate) async fn remove_server(&mut self, name: &ServerName) -> Result<(), Problem> {
        let org = &self.context.org;
        self.tx.execute(sql!("UPDATE servers SET is_removed = 1 WHERE org = $1 AND name = $2", org, name)).await?;
        self.tx.execute(delete_grants(org, name)).await.map(drop)
    }

    /// Has the server's tools read with the caller's token.
    pub(crate) async fn become_lister(&mut self, name: &ServerName) -> Result<(), Problem> {
        let update = "UPDATE servers SET lister = $3 WHERE org = $1 AND name = $2";
        self.tx.execute(sql!(update, &self.context.org, name, &self.context.actor)).await.map(drop)
    }
}

fn delete_grants(org: &OrgId, server: &ServerName) -> Statement {
    sql!("DELETE FROM grants WHERE org = $1 AND server = $2", org, server)
}
