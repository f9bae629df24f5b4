//! The signing key.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::{Signer as _, SigningKey};
use schemas::{Digest, receipts::PublicKey};

use crate::format::signed_bytes;

pub(crate) const ED25519: &str = "ed25519";

pub struct Signer {
    key: SigningKey,
    keyid: String,
}

impl Signer {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let key = SigningKey::from_bytes(seed);
        let keyid = hex::encode(&Digest::of(key.verifying_key()).as_bytes()[..16]);
        Self { key, keyid }
    }

    pub fn keyid(&self) -> &str {
        &self.keyid
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey {
            keyid: self.keyid.clone(),
            algorithm: ED25519.into(),
            public_key: BASE64.encode(self.key.verifying_key()),
            compromised: false,
        }
    }

    /// The signature of the payload's DSSE envelope, in base64.
    pub(crate) fn sign(&self, payload: &str) -> String {
        BASE64.encode(self.key.sign(&signed_bytes(payload)).to_bytes())
    }
}
