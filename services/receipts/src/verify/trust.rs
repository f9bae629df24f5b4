//! The keys that an auditor trusts. Nothing in an export can add to them.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use schemas::receipts::PublicKey;
use serde::{Deserialize, de::IgnoredAny};

use super::{Cause, Fault};
use crate::{format::signed_bytes, signer::Checker};

pub struct Trust(HashMap<String, Key>);

enum Key {
    Sound(Box<Checker>),
    /// From a later release. It matters only if something is signed with it.
    Other {
        algorithm: String,
    },
    Compromised,
}

#[derive(Deserialize)]
struct Document {
    keys: Vec<Listing>,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(flatten)]
    key: PublicKey,
    #[serde(flatten)]
    rest: HashMap<String, IgnoredAny>,
}

impl Trust {
    /// Reads what `chancery receipts keys` prints. Several such documents may follow one another.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let mut keys = Vec::new();
        for document in serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter() {
            let not_keys = |error| Fault::unusable(format!("it is not what `chancery receipts keys` prints: {error}"));
            let document: Document = document.map_err(not_keys)?;
            for Listing { key, rest } in document.keys {
                // A misspelt `compromised` must not leave the key trusted.
                if let Some(name) = rest.keys().next() {
                    let known = "`keyid`, `algorithm`, `public_key` and `compromised`";
                    return Err(Fault::unusable(format!("a key has the member {name:?}, and can have only {known}")));
                }
                keys.push(key);
            }
        }
        Self::new(&keys)
    }

    pub fn new(keys: &[PublicKey]) -> Result<Self, Fault> {
        if keys.is_empty() {
            return Err(Fault::unusable("it lists no key"));
        }
        let mut trusted = HashMap::new();
        for key in keys {
            // A key that is listed twice is compromised if either listing says so.
            let is_same = |other: &PublicKey| other.keyid == key.keyid || other.public_key == key.public_key;
            let is_compromised = keys.iter().any(|other| other.compromised && is_same(other));
            trusted.insert(key.keyid.clone(), if is_compromised { Key::Compromised } else { decode(key)? });
        }
        Ok(Self(trusted))
    }

    pub(super) fn check(&self, keyid: &str, payload: &str, signature: &str) -> Result<(), Fault> {
        let distrust = |cause, why: &str| Err(Fault::new(cause, format!("it is signed by the key {keyid}, {why}")));
        let key = match self.0.get(keyid) {
            Some(Key::Sound(key)) => key,
            Some(Key::Compromised) => return distrust(Cause::CompromisedKey, "which is marked as compromised"),
            Some(Key::Other { algorithm }) => {
                return distrust(Cause::UnknownKey, &format!("and this release cannot check {algorithm}"));
            }
            None => return distrust(Cause::UnknownKey, "which is not among the trusted keys"),
        };
        let is_sound = BASE64.decode(signature).is_ok_and(|signature| key.accepts(&signed_bytes(payload), &signature));
        super::ensure(is_sound, || "its signature does not match its payload".into())
    }
}

fn decode(key: &PublicKey) -> Result<Key, Fault> {
    let Ok(algorithm) = key.algorithm.parse() else { return Ok(Key::Other { algorithm: key.algorithm.clone() }) };
    let malformed = || Fault::unusable(format!("the key {} is not a public key of {algorithm} in base64", key.keyid));
    Checker::decode(algorithm, &key.public_key).map(|checker| Key::Sound(checker.into())).ok_or_else(malformed)
}
