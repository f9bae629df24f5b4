//! Talking to one provider: its metadata, its keys, and its token and user-info endpoints.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use kit::{
    cache::Cache,
    config::{Oidc, read_secret, variable},
};
use reqwest::{Client, RequestBuilder, redirect};
use schemas::{Problem, text};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url, form_urlencoded};

use crate::authenticate::Refusal;

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 1 << 20;
const LEEWAY_SECONDS: u64 = 30;

pub(super) struct Provider {
    pub(super) settings: Oidc,
    secret: Option<SecretString>,
    client: Client,
    published: Cache<(), Published>,
    /// For a token whose key is not known. It bounds how often a stranger can have the provider asked.
    lately_published: Cache<(), Published>,
}

struct Published {
    metadata: Metadata,
    keys: Vec<Jwk>,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: Option<String>,
    jwks_uri: String,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl Provider {
    pub(super) fn new(settings: &Oidc) -> anyhow::Result<Self> {
        let issuer = Url::parse(&settings.issuer).context("`issuer` must be the provider's whole address")?;
        let is_local = match issuer.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        ensure!(issuer.scheme() == "https" || is_local, "`issuer` must start with https://");
        let (name, file) = (settings.client_secret_env.as_deref(), settings.client_secret_file.as_deref());
        let client = Client::builder().timeout(TIME_LIMIT).redirect(redirect::Policy::none());
        Ok(Self {
            settings: settings.clone(),
            secret: read_secret("client_secret", name, file, &variable)?,
            client: if is_local { client.no_proxy() } else { client }.build()?,
            published: Cache::new(Duration::from_mins(5)),
            lately_published: Cache::new(Duration::from_secs(5)),
        })
    }

    /// People leave out, or add, the slash that some providers end their name with.
    pub(super) fn is_issuer(&self, name: &Value) -> bool {
        name.as_str().is_some_and(|name| name.trim_end_matches('/') == self.settings.issuer.trim_end_matches('/'))
    }

    pub(super) async fn authorization_endpoint(&self) -> Result<Url, Problem> {
        self.published().await?.metadata.authorization_endpoint.parse().map_err(|error| self.fault(error))
    }

    /// Exchanges a code for the claims of its ID token, with those that only the user-info endpoint has.
    pub(super) async fn redeem(&self, code: &str, redirect_uri: &str, verifier: &str) -> Result<Value, Refusal> {
        let (published, client_id) = (self.published().await?, self.settings.client_id.as_str());
        let metadata = &published.metadata;
        let mut form = vec![("grant_type", "authorization_code"), ("code", code), ("redirect_uri", redirect_uri)];
        form.extend([("code_verifier", verifier), ("client_id", client_id)]);
        let mut request = self.client.post(&metadata.token_endpoint);
        if let Some(secret) = self.secret.as_ref().map(ExposeSecret::expose_secret) {
            let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
            if methods.is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic")) {
                let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encode(client_id), Some(encode(secret)));
            } else {
                form.push(("client_secret", secret));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let tokens = self.ask(request.header("Content-Type", "application/x-www-form-urlencoded").body(form)).await?;
        let Some(id_token) = tokens["id_token"].as_str() else {
            return Err(self.refuse(format_args!("the provider refused the code ({})", tokens["error"])));
        };
        let mut claims = self.verify(id_token, client_id).await?;
        if claims.get("azp").is_some_and(|party| party != client_id) {
            return Err(self.refuse("the provider's token is for another client"));
        }
        if let Some((endpoint, token)) = metadata.userinfo_endpoint.as_ref().zip(tokens["access_token"].as_str()) {
            let mut more = self.ask(self.client.get(endpoint).bearer_auth(token)).await?;
            // `email_verified` must speak of the address that is used.
            let is_same = |name| claims.get(name).is_none_or(|own| *own == more[name]);
            if is_same("sub")
                && is_same("email")
                && let (Some(all), Value::Object(own)) = (more.as_object_mut(), &claims)
            {
                all.extend(own.clone());
                claims = more;
            }
        }
        Ok(claims)
    }

    /// The claims of a token that this provider signed for `audience`, and that is in date.
    pub(super) async fn verify(&self, token: &str, audience: &str) -> Result<Value, Refusal> {
        let invalid = |error: jsonwebtoken::errors::Error| self.refuse(format_args!("the token is not valid: {error}"));
        let header = jsonwebtoken::decode_header(token).map_err(invalid)?;
        if matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) {
            return Err(self.refuse("the token is not signed with a public key"));
        }
        let find = |published: &Published| {
            let mut keys = published.keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
            keys.find_map(|key| DecodingKey::from_jwk(key).ok())
        };
        let published = self.published().await?;
        let key = match find(&published) {
            Some(key) => Some(key),
            None => find(&*self.lately_published.get(&(), || self.discover()).await?),
        };
        let key = key.ok_or_else(|| self.refuse("the token is signed with a key that its provider does not list"))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&published.metadata.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["iss", "aud", "sub", "exp"]);
        (validation.leeway, validation.validate_nbf) = (LEEWAY_SECONDS, true);
        Ok(jsonwebtoken::decode(token, &key, &validation).map_err(invalid)?.claims)
    }

    async fn published(&self) -> Result<Arc<Published>, Problem> {
        self.published.get(&(), || self.discover()).await
    }

    async fn discover(&self) -> Result<Published, Problem> {
        let address = format!("{}/.well-known/openid-configuration", self.settings.issuer.trim_end_matches('/'));
        let metadata =
            Metadata::deserialize(self.ask(self.client.get(address)).await?).map_err(|error| self.fault(error))?;
        if !self.is_issuer(&metadata.issuer.as_str().into()) {
            return Err(self.fault(format_args!("it calls itself {}; set `issuer` to that", metadata.issuer)));
        }
        let listed = self.ask(self.client.get(&metadata.jwks_uri)).await?;
        // One key of a kind that is not known here must not hide the others.
        let keys = listed["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
        Ok(Published { keys: keys.filter_map(|key| Jwk::deserialize(key).ok()).collect(), metadata })
    }

    /// A refusal's body is an answer too.
    async fn ask(&self, request: RequestBuilder) -> Result<Value, Problem> {
        let (mut response, mut body) = (request.send().await.map_err(|error| self.fault(error))?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.fault(error))?
            && body.len() < MAX_REPLY_BYTES
        {
            body.extend_from_slice(&chunk);
        }
        let answer = serde_json::from_slice(&body).ok().filter(|_| !response.status().is_server_error());
        answer.ok_or_else(|| self.fault(format_args!("it answered {}, and not as a provider does", response.status())))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Problem {
        let cause = text::preview(&cause.to_string(), 300);
        Problem::unavailable(format!("cannot use the provider at {}: {cause}", self.settings.issuer))
    }

    fn refuse(&self, reason: impl std::fmt::Display) -> Refusal {
        Refusal::in_org(&self.settings.org, None, text::preview(&reason.to_string(), 300))
    }
}
