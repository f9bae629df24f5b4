//! NATS auth callout: the broker asks `identity` about each client that is none of its own users.

use std::{future::Future, sync::Arc};

use async_nats::Message;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::StreamExt;
use nkeys::{KeyPair, KeyPairType};
use schemas::{Digest, Problem, Timestamp, seat::Seat};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Bus, Keyring, broker_config::seat_account, unavailable};

pub(crate) const REQUESTS: &str = "$SYS.REQ.USER.AUTH";
pub(crate) const REPLIES: &str = "$SYS._INBOX.>";

pub(crate) fn kick_subject(server: &str) -> String {
    format!("$SYS.REQ.SERVER.{server}.KICK")
}

/// Signs the answers. The broker knows its public half.
pub struct Issuer(KeyPair);

impl Issuer {
    pub fn secret(keyring: &Keyring) -> SecretString {
        keyring.derive("callout issuer")
    }

    pub fn new(secret: &str) -> Self {
        let seed = *Digest::of(secret).as_bytes();
        Self(KeyPair::new_from_raw(KeyPairType::Account, seed).expect("any 32 bytes are a seed"))
    }

    pub(crate) fn public_key(keyring: &Keyring) -> String {
        Self::new(Self::secret(keyring).expose_secret()).0.public_key()
    }

    fn sign(&self, mut claims: Value) -> Result<String, Problem> {
        claims["iss"] = self.0.public_key().into();
        claims["nats"]["version"] = 2.into();
        let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.0.sign(signed.as_bytes()).map_err(Problem::internal)?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }

    fn answer(&self, asked: &Asked, verdict: Result<Welcome, Problem>) -> Result<String, Problem> {
        let mut nats = json!({"type": "authorization_response"});
        match verdict {
            Err(problem) => nats["error"] = problem.detail.into(),
            Ok(Welcome { seat, may_run, until }) => {
                let rights = seat.rights(may_run);
                let user = json!({
                    "sub": asked.user_nkey,
                    "aud": seat_account(seat.number),
                    "name": format!("{}/{}", seat.org, seat.actor),
                    "exp": until.millis() / 1000 + 1,
                    "nats": {
                        "type": "user",
                        "pub": {"allow": rights.publish},
                        "sub": {"allow": rights.subscribe},
                        "subs": -1, "data": -1, "payload": -1,
                    },
                });
                nats["jwt"] = self.sign(user)?.into();
            }
        }
        self.sign(json!({"sub": asked.user_nkey, "aud": asked.server_id.id, "nats": nats}))
    }
}

/// One client's connection to one server.
#[derive(Debug, Clone)]
pub struct Line {
    pub server: String,
    pub number: u64,
}

/// A client that wants to connect.
pub struct Knock {
    /// Of its token or, without one, of its password.
    pub key_digest: Digest,
    pub address: String,
    pub line: Line,
}

pub struct Welcome {
    pub seat: Seat,
    pub may_run: bool,
    /// When the broker closes the connection.
    pub until: Timestamp,
}

#[derive(Deserialize)]
struct Asked {
    server_id: Named<String>,
    user_nkey: String,
    client_info: Named<u64>,
    connect_opts: Login,
}

#[derive(Deserialize)]
struct Named<T> {
    id: T,
    #[serde(default)]
    host: String,
}

#[derive(Deserialize)]
struct Login {
    auth_token: Option<SecretString>,
    pass: Option<SecretString>,
}

/// Only the broker can publish here, so its signature adds nothing.
fn read(message: &Message) -> Option<Asked> {
    #[derive(Deserialize)]
    struct Claims {
        nats: Asked,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(message.payload.split(|&byte| byte == b'.').nth(1)?).ok()?;
    serde_json::from_slice::<Claims>(&claims).ok().map(|claims| claims.nats)
}

impl Bus {
    /// Answers the broker with `decide(state, knock)` until the process stops.
    pub async fn answer_knocks<S, F>(
        &self,
        issuer: Issuer,
        state: &Arc<S>,
        decide: fn(Arc<S>, Knock) -> F,
    ) -> Result<(), Problem>
    where
        S: Send + Sync + 'static,
        F: Future<Output = Result<Welcome, Problem>> + Send + 'static,
    {
        let knocks = self.client.queue_subscribe(REQUESTS, self.service().to_string()).await.map_err(unavailable)?;
        let (bus, issuer, state) = (self.clone(), Arc::new(issuer), state.clone());
        let answer = move |message: Message| {
            let (bus, issuer, state) = (bus.clone(), issuer.clone(), state.clone());
            async move {
                let Some((asked, reply)) = read(&message).zip(message.reply) else {
                    return tracing::warn!("the broker asked about a client in a form that this release cannot read");
                };
                let Login { auth_token, pass } = &asked.connect_opts;
                let key = auth_token.as_ref().or(pass.as_ref()).map_or("", |key| key.expose_secret().trim());
                let line = Line { server: asked.server_id.id.clone(), number: asked.client_info.id };
                let knock = Knock { key_digest: Digest::of(key), address: asked.client_info.host.clone(), line };
                match issuer.answer(&asked, decide(state, knock).await) {
                    // The client is refused if this is lost, and connects again.
                    Ok(answer) => drop(bus.client.publish(reply, answer.into()).await),
                    Err(problem) => tracing::error!(%problem, "could not sign an answer to the broker"),
                }
            }
        };
        tokio::spawn(knocks.take_until(self.stopping.clone().cancelled_owned()).for_each_concurrent(64, answer));
        Ok(())
    }

    /// Closes a client's connection. It is gone when this returns `Ok`, whether or not it was still open.
    pub async fn hang_up(&self, line: &Line) -> Result<(), Problem> {
        let request = self.client.request(kick_subject(&line.server), json!({"cid": line.number}).to_string().into());
        tokio::time::timeout(std::time::Duration::from_secs(1), request)
            .await
            .map_err(unavailable)?
            .map(drop)
            .map_err(unavailable)
    }
}
