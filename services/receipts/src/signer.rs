//! Signing keys, and the three algorithms. Each signs deterministically.

use anyhow::{Context as _, anyhow};
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ed25519_dalek::{Signer as _, Verifier as _};
use ml_dsa::{Keypair as _, MlDsa87};
use p384::ecdsa;
use schemas::{Digest, receipts::PublicKey};

use crate::format::signed_bytes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Algorithm {
    #[strum(to_string = "ed25519")]
    Ed25519,
    /// ECDSA with SHA-384.
    #[strum(to_string = "p384", serialize = "p-384")]
    P384,
    /// FIPS 204's pure form, with an empty context.
    #[strum(to_string = "ml-dsa-87", serialize = "mldsa87")]
    MlDsa87,
}

impl Algorithm {
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// A new key, as [`Signer::parse`] reads one.
    pub fn generate(self) -> String {
        // All but one in 2^190 of these are a scalar of P-384.
        let seed: [u8; 48] = rand::random();
        format!("{self}:{}", hex::encode(&seed[..if self == Self::P384 { 48 } else { 32 }]))
    }
}

enum Secret {
    Ed25519(Box<ed25519_dalek::SigningKey>),
    P384(Box<ecdsa::SigningKey>),
    MlDsa87(Box<ml_dsa::SigningKey<MlDsa87>>),
}

pub struct Signer {
    secret: Secret,
    public: PublicKey,
}

impl Signer {
    /// An Ed25519 key.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self::new(Secret::Ed25519(ed25519_dalek::SigningKey::from_bytes(seed).into()))
    }

    /// Reads `ALGORITHM:HEX`, or the hex of an Ed25519 seed alone. No error quotes the key.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (algorithm, seed) = text.trim().split_once(':').unwrap_or(("ed25519", text.trim()));
        let algorithm =
            algorithm.parse().map_err(|_| anyhow!("its algorithm is none of {}", Algorithm::NAMES.join(", ")))?;
        let seed = hex::decode(seed).unwrap_or_default();
        let short = || <[u8; 32]>::try_from(&seed[..]).ok().context("it is not 64 hex digits");
        Ok(match algorithm {
            Algorithm::Ed25519 => Self::from_seed(&short()?),
            Algorithm::MlDsa87 => Self::new(Secret::MlDsa87(ml_dsa::SigningKey::from_seed(&short()?.into()).into())),
            Algorithm::P384 => {
                let key = ecdsa::SigningKey::from_slice(&seed).ok().filter(|_| seed.len() == 48);
                Self::new(Secret::P384(key.context("it is not a P-384 scalar in 96 hex digits")?.into()))
            }
        })
    }

    fn new(secret: Secret) -> Self {
        let (algorithm, bytes) = match &secret {
            Secret::Ed25519(key) => (Algorithm::Ed25519, key.verifying_key().to_bytes().to_vec()),
            Secret::P384(key) => {
                (Algorithm::P384, ecdsa::SigningKey::verifying_key(key).to_sec1_point(false).as_bytes().to_vec())
            }
            Secret::MlDsa87(key) => (Algorithm::MlDsa87, key.verifying_key().encode().to_vec()),
        };
        let keyid = hex::encode(&Digest::of(&bytes).as_bytes()[..16]);
        let public =
            PublicKey { keyid, algorithm: algorithm.to_string(), public_key: BASE64.encode(bytes), compromised: false };
        Self { secret, public }
    }

    pub fn keyid(&self) -> &str {
        &self.public.keyid
    }

    pub fn public_key(&self) -> PublicKey {
        self.public.clone()
    }

    /// The signature of the payload's DSSE envelope, in base64.
    pub(crate) fn sign(&self, payload: &str) -> String {
        BASE64.encode(self.sign_bytes(&signed_bytes(payload)))
    }

    fn sign_bytes(&self, message: &[u8]) -> Vec<u8> {
        match &self.secret {
            Secret::Ed25519(key) => key.sign(message).to_bytes().to_vec(),
            Secret::P384(key) => ecdsa::Signature::to_vec(&key.sign(message)),
            Secret::MlDsa87(key) => key.sign(message).encode().to_vec(),
        }
    }
}

/// A public key, decoded.
pub(crate) enum Checker {
    Ed25519(ed25519_dalek::VerifyingKey),
    P384(ecdsa::VerifyingKey),
    MlDsa87(Box<ml_dsa::VerifyingKey<MlDsa87>>),
}

impl Checker {
    pub(crate) fn decode(algorithm: Algorithm, base64: &str) -> Option<Self> {
        let bytes = &BASE64.decode(base64).ok()?[..];
        Some(match algorithm {
            Algorithm::Ed25519 => Self::Ed25519(bytes.try_into().ok()?),
            Algorithm::P384 => Self::P384(ecdsa::VerifyingKey::from_sec1_bytes(bytes).ok()?),
            Algorithm::MlDsa87 => Self::MlDsa87(ml_dsa::VerifyingKey::decode(bytes.try_into().ok()?).into()),
        })
    }

    pub(crate) fn accepts(&self, message: &[u8], signature: &[u8]) -> bool {
        let verdict = match self {
            Self::Ed25519(key) => signature.try_into().and_then(|it| key.verify_strict(message, &it)),
            Self::P384(key) => ecdsa::Signature::from_slice(signature).and_then(|it| key.verify(message, &it)),
            Self::MlDsa87(key) => signature.try_into().and_then(|it| key.verify(message, &it)),
        };
        verdict.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of the long ML-DSA signature, its commitment hash and the end of its hints.
    #[test]
    fn each_algorithm_signs_its_published_vector_and_accepts_nothing_else() {
        let vectors = [
            // RFC 8032, section 7.1, test 1.
            (
                "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60".to_owned(),
                "",
                "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155",
                "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
            ),
            // RFC 6979, appendix A.2.6.
            (
                "p384:6b9d3dad2e1b8c1c05b19875b6659f4de23c3b667bf297ba9aa47740787137d896d5724e4c70a825f872c9ea60d2edf5"
                    .into(),
                "sample",
                "94edbb92a5ecb8aad4736e56c691916b3f88140666ce9fa73d64c4ea95ad133c81a648152e44acf96e36dd1e80fabe46",
                "99ef4aeb15f178cea1fe40db2603138f130e740a19624526203b6351d0a3a94fa329c145786e679e7b82c71a38628ac8",
            ),
            // Project Wycheproof, mldsa_87_sign_seed_test, case 1.
            (
                format!("ML-DSA-87:{}", "2a".repeat(32)),
                "Hello world",
                "ba4275ff54c22d2d09ea1937a0667362acd44925c6d6965fad350b111d1cbcce\
                 68ddbd0e576d1a8810eb4e71623781f32f747d44c8e693749df191682f588906",
                "070a111518202731",
            ),
        ];
        for (key, message, start, end) in vectors {
            let signer = Signer::parse(&key).unwrap();
            let mut signature = signer.sign_bytes(message.as_bytes());
            assert!(hex::encode(&signature).starts_with(start) && hex::encode(&signature).ends_with(end), "{key}");
            let checker = Checker::decode(signer.public.algorithm.parse().unwrap(), &signer.public.public_key).unwrap();
            assert!(checker.accepts(message.as_bytes(), &signature), "{key}");
            assert!(!checker.accepts(b"another", &signature) && !checker.accepts(message.as_bytes(), &signature[1..]));
            signature[5] ^= 1;
            assert!(!checker.accepts(message.as_bytes(), &signature), "{key}");
        }
    }

    #[test]
    fn a_new_key_is_read_and_a_bad_one_is_not_quoted() {
        for name in Algorithm::NAMES {
            assert_eq!(Signer::parse(&name.parse::<Algorithm>().unwrap().generate()).unwrap().public.algorithm, *name);
        }
        for key in ["abcdef".into(), "rsa:abcdef".into(), "abcdef:12".into(), format!("p384:{}", "abcdef12".repeat(8))]
        {
            assert!(!format!("{:#}", Signer::parse(&key).err().unwrap()).contains("abcdef"));
        }
    }
}
