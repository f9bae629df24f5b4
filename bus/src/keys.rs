//! The bus's secrets. All derive from one, so a release that adds a service replaces none of them.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use schemas::ServiceName;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use sha2::Sha256;

use crate::Address;

/// The installation's root secret. Only the host's tools hold it; no service does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Keyring(#[serde(serialize_with = "expose")] SecretString);

/// What one service needs to use the bus.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub service: ServiceName,
    pub address: Address,
    #[serde(serialize_with = "expose")]
    pub password: SecretString,
    /// The MAC key that this service shares with each one, itself included. Keyed by text, so that a file written
    /// by a release with more services still loads.
    pair_keys: BTreeMap<String, PairKey>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct PairKey(#[serde(serialize_with = "expose")] SecretString);

fn expose<S: Serializer>(secret: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose_secret())
}

fn keyed(secret: &SecretString) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret.expose_secret().as_bytes()).expect("HMAC takes a key of any length")
}

impl Keyring {
    pub fn generate() -> Self {
        Self(hex::encode(rand::random::<[u8; 32]>()).into())
    }

    /// A secret for one purpose. It reveals nothing about any other.
    pub fn derive(&self, purpose: &str) -> SecretString {
        hex::encode(keyed(&self.0).chain_update(purpose).finalize().into_bytes()).into()
    }

    pub fn password(&self, user: &str) -> SecretString {
        self.derive(&format!("password {user}"))
    }

    pub fn credentials(&self, service: ServiceName, address: Address) -> Credentials {
        let pair_key = |&peer: &ServiceName| {
            let mut names = [service.to_string(), peer.to_string()];
            names.sort();
            (peer.to_string(), PairKey(self.derive(&format!("pair {}", names.join(" ")))))
        };
        let pair_keys = ServiceName::ALL.iter().map(pair_key).collect();
        Credentials { service, address, password: self.password(service.into()), pair_keys }
    }
}

impl Credentials {
    pub(crate) fn mac_with(&self, peer: ServiceName) -> Option<Hmac<Sha256>> {
        self.pair_keys.get(<&str>::from(peer)).map(|key| keyed(&key.0))
    }
}
