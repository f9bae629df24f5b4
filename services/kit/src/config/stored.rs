//! The secrets of `chancery secret set`. Each stands in for the environment variable of its name.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context as _, ensure};
use keyring::Entry;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::secret::is_variable_name;

const KEYCHAIN_SERVICE: &str = "chancery";

static IN_USE: OnceLock<StoredSecrets> = OnceLock::new();

/// A variable of this process or, where that is unset or blank, the stored secret of that name.
pub fn variable(name: &str) -> Option<String> {
    let stored = || {
        let secret = IN_USE.get()?.get(name).inspect_err(|error| tracing::error!("{error:#}"));
        Some(secret.ok()??.expose_secret().to_owned())
    };
    match std::env::var(name) {
        Ok(value) if !value.trim().is_empty() => Some(value),
        blank => stored().or(blank.ok()),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretPlace {
    Keychain,
    File,
}

impl SecretPlace {
    /// The keychain, where this session has one.
    pub fn best() -> Self {
        if Entry::store_status().is_ok() { Self::Keychain } else { Self::File }
    }
}

/// Every secret has a file, so that the keychain is opened only for a name that it is known to hold.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    KeychainAccount(String),
    Value(String),
}

#[derive(Debug, Clone)]
pub struct StoredSecrets {
    folder: PathBuf,
}

impl StoredSecrets {
    pub fn of(data_dir: &Path) -> Self {
        Self { folder: data_dir.join("secrets/stored") }
    }

    /// Makes these the ones that [`variable`] reads. A process serves one installation, so the first call holds.
    pub fn use_as_variables(self) {
        IN_USE.get_or_init(|| self);
    }

    pub fn check_name(name: &str) -> anyhow::Result<()> {
        let advice = "a secret is named like a variable, such as OPENAI_API_KEY; its value goes on standard input";
        ensure!(is_variable_name(name), advice);
        Ok(())
    }

    pub fn set(&self, name: &str, secret: &SecretString, place: SecretPlace) -> anyhow::Result<()> {
        Self::check_name(name)?;
        let file = self.file(name);
        // A damaged record is mended by setting it again.
        let earlier = self.record(name).ok().flatten();
        let record = match place {
            SecretPlace::File => Record::Value(secret.expose_secret().into()),
            SecretPlace::Keychain => {
                let account = format!("{name} in {}", self.folder.display());
                let kept = entry(&account).and_then(|entry| entry.set_password(secret.expose_secret()));
                kept.context("the keychain did not take the secret: unlock it, or pass --file")?;
                Record::KeychainAccount(account)
            }
        };
        let written = crate::files::write_private(&file, serde_json::to_vec(&record)?);
        written.with_context(|| format!("cannot write {}", file.display()))?;
        if let (Some(Record::KeychainAccount(account)), SecretPlace::File) = (earlier, place) {
            forget(&account);
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> anyhow::Result<Option<SecretString>> {
        let secret = match self.record(name)? {
            None => return Ok(None),
            Some(Record::Value(value)) => value,
            Some(Record::KeychainAccount(account)) => {
                entry(&account).and_then(|entry| entry.get_password()).with_context(|| {
                    format!(
                        "cannot read {name} from the keychain: unlock it, or run `chancery secret set --file {name}`"
                    )
                })?
            }
        };
        Ok(Some(secret.into()))
    }

    pub fn remove(&self, name: &str) -> anyhow::Result<()> {
        Self::check_name(name)?;
        let file = self.file(name);
        ensure!(file.try_exists()?, "no secret is stored as {name}");
        if let Ok(Some(Record::KeychainAccount(account))) = self.record(name) {
            forget(&account);
        }
        fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))
    }

    /// Drops a record that was copied from elsewhere, and leaves the keychain's entry to its owner.
    pub fn disown(&self, name: &str) -> anyhow::Result<()> {
        Self::check_name(name)?;
        fs::remove_file(self.file(name)).with_context(|| format!("cannot replace the record of {name}"))
    }

    /// By name.
    pub fn list(&self) -> anyhow::Result<Vec<(String, SecretPlace)>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot read {}", self.folder.display()))?,
        };
        let mut secrets = Vec::new();
        for entry in entries {
            let file_name = entry?.file_name();
            let Some(name) = file_name.to_str().and_then(|name| name.strip_suffix(".json")) else { continue };
            secrets.extend(self.record(name)?.map(|record| match record {
                Record::KeychainAccount(_) => (name.to_owned(), SecretPlace::Keychain),
                Record::Value(_) => (name.to_owned(), SecretPlace::File),
            }));
        }
        secrets.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(secrets)
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.json"))
    }

    fn record(&self, name: &str) -> anyhow::Result<Option<Record>> {
        if !is_variable_name(name) {
            return Ok(None);
        }
        let file = self.file(name);
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.with_context(|| format!("cannot read {}", file.display()))?,
        };
        // The parser's own words could quote the secret.
        let record = serde_json::from_slice(&bytes).ok();
        record.map(Some).with_context(|| format!("{} is damaged: run `chancery secret set {name}`", file.display()))
    }
}

fn entry(account: &str) -> keyring::Result<Entry> {
    Entry::new(KEYCHAIN_SERVICE, account)
}

/// Only warns, so that a host whose keychain is gone can still move on.
fn forget(account: &str) {
    match entry(account).and_then(|entry| entry.delete_credential()) {
        Ok(()) | Err(keyring::Error::NoEntry) => {}
        Err(error) => tracing::warn!("the keychain still holds \"{account}\": {error}"),
    }
}
