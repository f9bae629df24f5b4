//! The servers, and what each person has signed in to them with. Settings and tokens are sealed.

use kit::{
    sql,
    sql::{Row, Statement},
};
use rmcp::transport::auth::StoredCredentials;
use schemas::{
    ActorId, Context, MessageId, OrgId, Problem, ServerName,
    mcp::{ServerSettings, ServerStatus},
    secrets::SecretText,
};
use serde::{Deserialize, Serialize};

use crate::Mcp;

pub const MIGRATIONS: &[&str] = &[
    kit::outbox::MIGRATION,
    // `settings` is null for a server of the configuration. `lister` is whose token reads its tools.
    "CREATE TABLE servers (
        org TEXT NOT NULL, name TEXT NOT NULL, settings TEXT, edition TEXT NOT NULL, is_trusted BIGINT NOT NULL,
        is_removed BIGINT NOT NULL, lister TEXT, health TEXT, PRIMARY KEY (org, name));
    CREATE TABLE grants (
        org TEXT NOT NULL, server TEXT NOT NULL, person TEXT NOT NULL, sealed TEXT, edition TEXT, challenge TEXT,
        attempt TEXT, refreshing_until BIGINT, PRIMARY KEY (org, server, person));
    CREATE TABLE spent_states (nonce TEXT PRIMARY KEY, ticket TEXT NOT NULL, expires_at BIGINT NOT NULL)",
];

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

/// What one person shows one server.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Grant {
    Token(SecretText),
    OAuth { client: Box<Client>, credentials: Option<Box<StoredCredentials>> },
}

/// How Chancery is known to an authorisation server, and how that was found.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Client {
    pub(crate) challenge: Option<String>,
    pub(crate) id: String,
    pub(crate) secret: Option<SecretText>,
    pub(crate) redirect_uri: String,
    pub(crate) scopes: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Standing {
    /// With its edition, which a refresh of its token leaves as it is.
    pub(crate) grant: Option<(Grant, String)>,
    /// What the server last refused them with.
    pub(crate) challenge: Option<String>,
    /// A sign-in that has begun, sealed.
    pub(crate) attempt: Option<String>,
}

pub(crate) fn new_edition() -> String {
    MessageId::generate().to_string()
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

impl Mcp {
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

    pub(crate) async fn servers(&self, select: Statement) -> Result<Vec<Server>, Problem> {
        self.database.fetch_all(select).await?.iter().filter_map(|row| self.read_server(row).transpose()).collect()
    }

    /// Nothing, for one that only another replica's configuration has.
    pub(crate) fn read_server(&self, row: &Row) -> Result<Option<Server>, Problem> {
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

    pub(crate) async fn standing(&self, server: &Server, person: &ActorId) -> Result<Standing, Problem> {
        let select = sql!(
            "SELECT * FROM grants WHERE org = $1 AND server = $2 AND person = $3",
            &server.org,
            &server.name,
            person
        );
        let Some(row) = self.database.fetch_optional(select).await? else { return Ok(Standing::default()) };
        let (holder, sealed) = (Context::new(server.org.clone(), person.clone()), row.optional("sealed", Row::text)?);
        let grant = sealed.map(|sealed| self.vault.of(&holder).unseal(&server.place("grant"), &sealed)).transpose()?;
        Ok(Standing {
            grant: grant.flatten().zip(row.optional("edition", Row::text)?),
            challenge: row.optional("challenge", Row::text)?,
            attempt: row.optional("attempt", Row::text)?,
        })
    }

    pub(crate) async fn note_challenge(
        &self,
        server: &Server,
        person: &ActorId,
        challenge: &str,
    ) -> Result<(), Problem> {
        let upsert = "INSERT INTO grants (org, server, person, challenge) VALUES ($1, $2, $3, $4)
                      ON CONFLICT (org, server, person) DO UPDATE SET challenge = excluded.challenge";
        self.database.execute(sql!(upsert, &server.org, &server.name, person, challenge)).await.map(drop)
    }
}
