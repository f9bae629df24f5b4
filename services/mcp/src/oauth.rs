//! Each person's own token for a server: a static one, or OAuth's, with discovery, PKCE and refresh.

use std::{fmt::Display, sync::Arc, time::Duration};

use bus::Request;
use kit::config::checked_key;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, CredentialStore, InMemoryCredentialStore,
    InMemoryStateStore, OAuthClientConfig, StateStore, StoredAuthorizationState,
};
use schemas::{
    Context, Problem, Timestamp,
    access::Right,
    mcp::{BeginMcpSignIn, FinishMcpSignIn, McpServer, McpSignIn, ServerSettings, ServerStatus, SetMcpToken},
    secrets::SecretText,
    text,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::{
    Mcp,
    link::{Fault, Plan},
    secrets::Secrets,
    store::{Client, Grant, Granted, Server},
    wallet::Wallet,
};

const ATTEMPT_LIFETIME: Duration = Duration::from_mins(10);

#[derive(Serialize, Deserialize)]
struct Attempt {
    client: Client,
    state: StoredAuthorizationState,
    expires_at: Timestamp,
}

/// It comes before any cut, which could leave half of a secret.
fn masked(settings: &ServerSettings, cause: impl Display) -> String {
    Secrets::of_sign_in(settings).strike(cause.to_string())
}

fn refused(settings: &ServerSettings, cause: impl Display) -> Problem {
    Problem::invalid(format!("the sign-in failed: {}", text::preview(&text::one_line(&masked(settings, cause)), 400)))
}

fn address(server: &Server) -> Result<&str, Problem> {
    server
        .settings
        .url
        .as_deref()
        .ok_or_else(|| Problem::invalid(format!("{} is a command, and takes no token", server.name)))
}

/// Finds the server's authorisation server.
async fn discover(server: &Server, challenge: Option<&str>) -> Result<AuthorizationManager, AuthError> {
    let url = server.settings.url.as_deref().unwrap_or_default();
    let mut manager = if server.is_trusted {
        AuthorizationManager::new_allowing_private_addresses(url).await?
    } else {
        AuthorizationManager::new(url).await?
    };
    let found = manager.resolve_metadata_from_challenge(challenge).await?;
    manager.set_metadata(found.metadata);
    Ok(manager)
}

impl Client {
    fn config(&self) -> OAuthClientConfig {
        let mut config = OAuthClientConfig::new(&self.id, &self.redirect_uri).with_scopes(self.scopes.clone());
        config.client_secret = self.secret.clone().map(|secret| secret.0);
        config
    }
}

pub(crate) async fn set_token(mcp: Arc<Mcp>, request: Request<SetMcpToken>) -> Result<McpServer, Problem> {
    let (context, SetMcpToken { name, token }) = (&request.context, &request.body);
    let server = mcp.store.server(&context.org, name).await?;
    address(&server)?;
    let token = token.as_ref().map(|token| checked_key(token.0.trim().trim_start_matches("Bearer "))).transpose();
    let token = token.map_err(|fault| Problem::invalid(fault.to_string()))?;
    mcp.keep(context, server, token.map(|token| Grant::Token(SecretText(token.expose_secret().into())))).await
}

pub(crate) async fn begin(mcp: Arc<Mcp>, request: Request<BeginMcpSignIn>) -> Result<McpSignIn, Problem> {
    let (context, BeginMcpSignIn { name, redirect_uri }) = (&request.context, request.body);
    let server = mcp.store.server(&context.org, &name).await?;
    address(&server)?;
    let fresh = match mcp.link(&server, &context.actor).await?.connection().await {
        Ok(_) => None,
        Err(Fault::SignIn(challenge)) => challenge,
        // Its address may be one that this organisation must not reach.
        Err(fault) => return Err(mcp.refusal(context, &server, fault).await),
    };
    let standing = mcp.store.standing(&server, &context.actor).await?;
    let earlier = match standing.granted.map(|granted| granted.grant) {
        Some(Grant::OAuth { client, .. }) => Some(client),
        _ => None,
    };
    let challenge = fresh.or(standing.challenge).or_else(|| earlier.as_ref()?.challenge.clone());
    let settings = &server.settings;
    let failed = |error: AuthError| refused(settings, error);
    let (mut manager, states) =
        (discover(&server, challenge.as_deref()).await.map_err(failed)?, InMemoryStateStore::default());
    manager.set_state_store(states.clone());

    let mut scopes =
        if settings.scopes.is_empty() { manager.select_initial_scopes(&[]).await } else { settings.scopes.clone() };
    // A server that asks for more still needs what it had.
    scopes.extend(earlier.into_iter().flat_map(|client| client.scopes));
    scopes.sort();
    scopes.dedup();
    let wanted: Vec<_> = scopes.iter().map(String::as_str).collect();
    let (id, secret) = match &settings.client_id {
        Some(id) => (id.clone(), settings.client_secret.clone()),
        None => {
            let unregistered = |error| {
                refused(settings, format_args!("{error}; if the server registers no clients, give it a `client_id`"))
            };
            let registered = manager.register_client("Chancery", &redirect_uri, &wanted).await.map_err(unregistered)?;
            (registered.client_id, registered.client_secret.map(SecretText))
        }
    };
    let client = Client { challenge, id, secret, redirect_uri, scopes: scopes.clone() };
    manager.configure_client(client.config()).map_err(failed)?;
    let url = manager.get_authorization_url(&wanted).await.map_err(failed)?;
    let url = outbound::parse_url(&url).map_err(|fault| refused(settings, fault))?;
    let nonce = url.query_pairs().find(|(name, _)| name == "state").unwrap_or_default().1;
    let state =
        states.load(&nonce).await.map_err(failed)?.ok_or_else(|| Problem::internal("the sign-in has no state"))?;

    let attempt = Attempt { client, state, expires_at: Timestamp::now() + ATTEMPT_LIFETIME };
    let sealed = mcp.vault.of(context).seal(&server.place("attempt"), &attempt)?;
    mcp.store.note_attempt(&server, &context.actor, &sealed).await?;
    Ok(McpSignIn { url: url.to_string() })
}

pub(crate) async fn finish(mcp: Arc<Mcp>, request: Request<FinishMcpSignIn>) -> Result<McpServer, Problem> {
    let (context, FinishMcpSignIn { name, address }) = (&request.context, &request.body);
    let server = mcp.store.server(&context.org, name).await?;
    let failed = |error: AuthError| refused(&server.settings, error);
    let answer = AuthorizationCallback::from_redirect_url(address.0.trim()).map_err(failed)?;
    let sealed = mcp.store.standing(&server, &context.actor).await?.attempt.unwrap_or_default();
    let attempt = mcp.vault.of(context).unseal::<Attempt>(&server.place("attempt"), &sealed)?;
    let attempt = attempt
        .filter(|attempt| attempt.state.csrf_token == answer.csrf_token && Timestamp::now() < attempt.expires_at);
    let Attempt { client, state, .. } =
        attempt.ok_or_else(|| refused(&server.settings, "you have not begun it, or it has expired"))?;
    let exchange = async {
        let (states, tokens) = (InMemoryStateStore::default(), InMemoryCredentialStore::default());
        states.save(&answer.csrf_token, state).await?;
        let mut manager = discover(&server, client.challenge.as_deref()).await?;
        manager.set_state_store(states);
        manager.set_credential_store(tokens.clone());
        manager.configure_client(client.config())?;
        manager.exchange_code_for_token_with_issuer(&answer.code, &answer.csrf_token, answer.issuer.as_deref()).await?;
        tokens.load().await
    };
    let credentials = exchange.await.map_err(failed)?.map(Box::new);
    mcp.keep(context, server, Some(Grant::OAuth { client: client.into(), credentials })).await
}

impl Mcp {
    async fn keep(&self, context: &Context, server: Server, grant: Option<Grant>) -> Result<McpServer, Problem> {
        let mut change = self.store.change(context).await?;
        change.set_grant(&server, grant.as_ref()).await?;
        let is_unread = server.health.as_ref().is_some_and(|health| health.status == ServerStatus::NeedsSignIn);
        let may_take_over = (server.lister.is_some() || server.health.is_none()) && context.may(Right::Admin);
        if grant.is_some() && (is_unread || may_take_over) {
            change.become_lister(&server.name).await?;
        }
        let action = if grant.is_some() { "mcp_signed_in" } else { "mcp_signed_out" };
        change.note(action, vec![("server", server.name.to_string())]).await?;
        self.commit(change).await?;
        self.describe(context, server).await
    }
}

impl Plan {
    /// Nothing, unless the connection shows a token of OAuth's.
    pub(crate) async fn authorisation(&self) -> Result<Option<AuthorizationManager>, Fault> {
        let Some(Granted { person, grant: Grant::OAuth { client, .. }, edition }) = &self.granted else {
            return Ok(None);
        };
        let wallet = Wallet {
            mcp: self.mcp.clone(),
            server: self.server.clone(),
            person: person.clone(),
            client: client.clone(),
            edition: edition.clone(),
        };
        let failed = |error: AuthError| Fault::other(masked(&self.server.settings, error));
        let mut manager = discover(&self.server, client.challenge.as_deref()).await.map_err(failed)?;
        manager.set_credential_store(wallet);
        // A secret for one authorisation server is never shown to its successor.
        if !manager.initialize_from_store().await.map_err(failed)? {
            return Err(Fault::SignIn(None));
        }
        manager.configure_client(client.config()).map_err(failed)?;
        Ok(Some(manager))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_sign_in_quotes_no_secret_of_the_address() {
        let url = "https://mcp.example.org/s/secret-in-the-path/mcp?key=secret-in-the-query";
        let settings = ServerSettings { url: Some(url.into()), ..ServerSettings::default() };
        let derived = "https://mcp.example.org/.well-known/oauth-protected-resource/s/secret-in-the-path/mcp";
        let across_the_cut = format!("{}{url}", "x".repeat(360));
        for cause in [url, derived, "unknown key secret-in-the-query", &across_the_cut] {
            let detail = refused(&settings, cause).detail;
            assert!(detail.contains("[secret]") && !detail.contains("secret-in"), "{detail}");
        }
        assert!(refused(&settings, derived).detail.contains("mcp.example.org/.well-known"));
    }
}
