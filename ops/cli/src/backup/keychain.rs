//! The secrets that are in this host's keychain go into a copy under a passphrase.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    num::NonZeroU32,
};

use anstream::println;
use anyhow::{Context as _, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use kit::config::{SecretPlace, StoredSecrets};
use ring::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    pbkdf2,
    rand::{SystemRandom, generate},
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::data_dir::DataDir;

pub(crate) const VARIABLE: &str = "CHANCERY_BACKUP_PASSPHRASE";
const ROUNDS: NonZeroU32 = NonZeroU32::new(600_000).unwrap();

pub(super) struct Keys(BTreeMap<String, String>);

/// Both in base64.
#[derive(Serialize, Deserialize)]
pub(super) struct Sealed {
    salt: String,
    secrets: String,
}

/// There is none if the keychain holds nothing of this installation's.
pub(super) fn seal(data: &DataDir) -> anyhow::Result<Option<Sealed>> {
    let (stored, mut keys) = (StoredSecrets::of(data.root()), BTreeMap::new());
    for (name, _) in stored.list()?.into_iter().filter(|(_, place)| *place == SecretPlace::Keychain) {
        keys.extend(stored.get(&name)?.map(|secret| (name, secret.expose_secret().to_owned())));
    }
    if keys.is_empty() {
        return Ok(None);
    }
    Sealed::of(&Keys(keys), &passphrase(&["A passphrase for the keychain's secrets: ", "The same again: "])?).map(Some)
}

pub(super) fn unseal(sealed: &Sealed) -> anyhow::Result<Keys> {
    sealed.open(&passphrase(&["The copy's passphrase: "])?)
}

pub(super) fn keep(Keys(keys): Keys, data: &DataDir) -> anyhow::Result<()> {
    let (stored, place) = (StoredSecrets::of(data.root()), SecretPlace::best());
    for (name, secret) in keys {
        // The record that came with the copy names the original's entry, which must not be taken for ours to remove.
        stored.disown(&name)?;
        stored.set(&name, &secret.into(), place)?;
        println!("Stored {name} in {}.", crate::secret_command::describe(place));
    }
    Ok(())
}

fn passphrase(prompts: &[&str]) -> anyhow::Result<String> {
    if let Some(given) = std::env::var(VARIABLE).ok().filter(|given| !given.is_empty()) {
        return Ok(given);
    }
    ensure!(io::stdin().is_terminal(), "the secrets from a keychain need a passphrase: set {VARIABLE}");
    let mut typed = prompts.iter().map(rpassword::prompt_password).collect::<Result<Vec<_>, _>>()?;
    typed.dedup();
    ensure!(typed.len() == 1, "the two passphrases differ");
    typed.pop().filter(|typed| !typed.is_empty()).context("the passphrase is empty")
}

impl Sealed {
    fn of(Keys(keys): &Keys, passphrase: &str) -> anyhow::Result<Self> {
        let failed = |_| anyhow!("cannot encrypt the secrets");
        let salt: [u8; 16] = generate(&SystemRandom::new()).map_err(failed)?.expose();
        let ((key, nonce), mut bytes) = (cipher(passphrase, &salt), serde_json::to_vec(keys)?);
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes).map_err(failed)?;
        Ok(Self { salt: BASE64_STANDARD.encode(salt), secrets: BASE64_STANDARD.encode(bytes) })
    }

    fn open(&self, passphrase: &str) -> anyhow::Result<Keys> {
        let ((key, nonce), mut bytes) =
            (cipher(passphrase, &BASE64_STANDARD.decode(&self.salt)?), BASE64_STANDARD.decode(&self.secrets)?);
        let json =
            key.open_in_place(nonce, Aad::empty(), &mut bytes).map_err(|_| anyhow!("the passphrase is wrong"))?;
        Ok(Keys(serde_json::from_slice(json)?))
    }
}

/// Each salt gives a key that encrypts once, so the nonce need not vary.
fn cipher(passphrase: &str, salt: &[u8]) -> (LessSafeKey, Nonce) {
    let mut key = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, passphrase.as_bytes(), &mut key);
    let key = UnboundKey::new(&AES_256_GCM, &key).expect("the key has the cipher's length");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_passphrase_opens_the_secrets() {
        let keys = Keys([("KEY".into(), "sk-€".into())].into());
        let sealed = Sealed::of(&keys, "correct horse").unwrap();
        assert_eq!(sealed.open("correct horse").unwrap().0, keys.0);
        assert_eq!(sealed.open("Correct horse").err().unwrap().to_string(), "the passphrase is wrong");
    }
}
