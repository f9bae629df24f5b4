//! What each person has signed in to a server with.

use kit::{sql, sql::Row};
use rmcp::transport::auth::StoredCredentials;
use schemas::{ActorId, Context, Problem, Timestamp, secrets::SecretText};
use serde::{Deserialize, Serialize};

use super::{Change, Server, Store, new_edition};

const KIND: &str = "grant";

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

/// A grant that a person holds.
pub(crate) struct Granted {
    pub(crate) person: ActorId,
    pub(crate) grant: Grant,
    /// A refresh of its token leaves this as it is.
    pub(crate) edition: String,
}

#[derive(Default)]
pub(crate) struct Standing {
    pub(crate) granted: Option<Granted>,
    /// What the server last refused them with.
    pub(crate) challenge: Option<String>,
    /// A sign-in that has begun, sealed.
    pub(crate) attempt: Option<String>,
}

impl Store {
    pub(crate) async fn standing(&self, server: &Server, person: &ActorId) -> Result<Standing, Problem> {
        let select = "SELECT * FROM grants WHERE org = $1 AND server = $2 AND person = $3";
        let row = self.database.fetch_optional(sql!(select, &server.org, &server.name, person)).await?;
        let Some(row) = row else { return Ok(Standing::default()) };
        let (holder, sealed) = (Context::new(server.org.clone(), person.clone()), row.optional("sealed", Row::text)?);
        let grant =
            sealed.map(|sealed| self.vault.of(&holder).unseal::<Grant>(&server.place(KIND), &sealed)).transpose()?;
        let held = grant.flatten().zip(row.optional("edition", Row::text)?);
        Ok(Standing {
            granted: held.map(|(grant, edition)| Granted { person: person.clone(), grant, edition }),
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

    pub(crate) async fn note_attempt(&self, server: &Server, person: &ActorId, sealed: &str) -> Result<(), Problem> {
        let upsert = "INSERT INTO grants (org, server, person, attempt) VALUES ($1, $2, $3, $4)
                      ON CONFLICT (org, server, person) DO UPDATE SET attempt = excluded.attempt";
        self.database.execute(sql!(upsert, &server.org, &server.name, person, sealed)).await.map(drop)
    }

    /// Changes nothing if they have signed out, or in again, since that edition.
    pub(crate) async fn refresh_grant(
        &self,
        server: &Server,
        Granted { person, grant, edition }: &Granted,
    ) -> Result<(), Problem> {
        let sealed =
            self.vault.of(&Context::new(server.org.clone(), person.clone())).seal(&server.place(KIND), grant)?;
        let update = "UPDATE grants SET sealed = $5 WHERE org = $1 AND server = $2 AND person = $3 AND edition = $4";
        self.database.execute(sql!(update, &server.org, &server.name, person, edition, sealed)).await.map(drop)
    }

    /// False while another holds the lease on refreshing their token.
    pub(crate) async fn lease_refresh(
        &self,
        server: &Server,
        person: &ActorId,
        until: Timestamp,
    ) -> Result<bool, Problem> {
        let take = "UPDATE grants SET refreshing_until = $4
                    WHERE org = $1 AND server = $2 AND person = $3 AND coalesce(refreshing_until, 0) < $5";
        Ok(self.database.execute(sql!(take, &server.org, &server.name, person, until, Timestamp::now())).await? > 0)
    }

    pub(crate) async fn release_refresh(
        &self,
        server: &Server,
        person: &ActorId,
        until: Timestamp,
    ) -> Result<(), Problem> {
        let free = "UPDATE grants SET refreshing_until = NULL
                    WHERE org = $1 AND server = $2 AND person = $3 AND refreshing_until = $4";
        self.database.execute(sql!(free, &server.org, &server.name, person, until)).await.map(drop)
    }
}

impl Change<'_> {
    /// Replaces the caller's grant. Without one, they are signed out.
    pub(crate) async fn set_grant(&mut self, server: &Server, grant: Option<&Grant>) -> Result<(), Problem> {
        let (org, name, person) = (&self.context.org, &server.name, &self.context.actor);
        self.tx
            .execute(sql!("DELETE FROM grants WHERE org = $1 AND server = $2 AND person = $3", org, name, person))
            .await?;
        let Some(grant) = grant else { return Ok(()) };
        let sealed = self.vault.of(self.context).seal(&server.place(KIND), grant)?;
        let insert = "INSERT INTO grants VALUES ($1, $2, $3, $4, $5, NULL, NULL, NULL)";
        self.tx.execute(sql!(insert, org, name, person, sealed, new_edition())).await.map(drop)
    }
}
