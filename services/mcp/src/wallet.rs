//! One person's OAuth tokens, read for each request, so that a refresh or a sign-out holds on every replica.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use rmcp::transport::auth::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use schemas::{ActorId, Problem, Timestamp};

use crate::{
    Mcp,
    store::{Client, Grant, Granted, Server},
};

const REFRESH_LEASE: Duration = Duration::from_secs(35);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct Wallet {
    pub(crate) mcp: Arc<Mcp>,
    pub(crate) server: Server,
    pub(crate) person: ActorId,
    pub(crate) client: Box<Client>,
    pub(crate) edition: String,
}

fn unstored(problem: Problem) -> AuthError {
    AuthError::CredentialStoreError(problem.detail)
}

impl Wallet {
    async fn replace(&self, credentials: Option<Box<StoredCredentials>>) -> Result<(), AuthError> {
        let grant = Grant::OAuth { client: self.client.clone(), credentials };
        let granted = Granted { person: self.person.clone(), grant, edition: self.edition.clone() };
        self.mcp.store.refresh_grant(&self.server, &granted).await.map_err(unstored)
    }

    /// The lease is given back when the guard is dropped.
    fn guard(&self, until: Timestamp) -> CredentialRefreshGuard {
        let (mcp, server, person) = (self.mcp.clone(), self.server.clone(), self.person.clone());
        let (held, released) = tokio::sync::oneshot::channel::<()>();
        tokio::spawn(async move {
            let _ = released.await;
            mcp.store.release_refresh(&server, &person, until).await
        });
        CredentialRefreshGuard::new(held)
    }
}

#[async_trait]
impl CredentialStore for Wallet {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let granted = self.mcp.store.standing(&self.server, &self.person).await.map_err(unstored)?.granted;
        Ok(match granted.filter(|granted| granted.edition == self.edition).map(|granted| granted.grant) {
            Some(Grant::OAuth { credentials, .. }) => credentials.map(|it| *it),
            _ => None,
        })
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.replace(Some(credentials.into())).await
    }

    /// Some providers end a grant whose refresh token is shown twice, so replicas take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let began = Timestamp::now();
        while Timestamp::now().since(began) < 2 * REFRESH_LEASE {
            let until = Timestamp::now() + REFRESH_LEASE;
            if self.mcp.store.lease_refresh(&self.server, &self.person, until).await.map_err(unstored)? {
                return Ok(Some(self.guard(until)));
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
        }
        Err(AuthError::AuthorizationRequired)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.replace(None).await
    }
}
