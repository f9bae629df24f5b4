//! `chancery secret`: keys that are kept on this host in place of environment variables.

use std::io::{self, IsTerminal, Read};

use anstream::{eprintln, println};
use anyhow::{Context as _, ensure};
use kit::config::{SecretPlace, StoredSecrets, checked_key};
use secrecy::SecretString;
use serde_json::json;

use crate::{client::screen, data_dir::DataDir};

const MAX_BYTES: u64 = 64 * 1024;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Store a key, typed or piped in, to stand in for the variable NAME
    Set {
        /// Such as OPENAI_API_KEY, or whatever a setting like `api_key_env` names
        name: String,
        #[command(flatten)]
        keeping: Keeping,
    },
    /// List the names, never the values
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Forget a key
    Remove { name: String },
}

#[derive(clap::Args)]
pub(crate) struct Keeping {
    /// Keep the key in a private file even if there is a keychain, for a service that starts with no one signed in
    #[arg(long)]
    file: bool,
}

impl Keeping {
    pub(crate) fn store(&self, name: &str, key: &SecretString, data: &DataDir) -> anyhow::Result<()> {
        let place = if self.file { SecretPlace::File } else { SecretPlace::best() };
        StoredSecrets::of(data.root()).set(name, key, place)?;
        println!("Stored {name} in {}.", describe(place));
        if std::env::var(name).is_ok_and(|value| !value.trim().is_empty()) {
            eprintln!("{name} is also set in this shell, and the variable wins.");
        }
        Ok(())
    }
}

pub(crate) fn run(command: Command, data: &DataDir) -> anyhow::Result<()> {
    let stored = StoredSecrets::of(data.root());
    match command {
        Command::Set { name, keeping } => {
            StoredSecrets::check_name(&name)?;
            keeping.store(&name, &checked_key(&read_hidden(&format!("{name}: "))?)?, data)?;
            if data.require_running().is_ok() {
                println!("Restart `chancery up` to use it.");
            }
        }
        Command::List { json: true } => {
            let items = stored.list()?.into_iter().map(|(name, place)| json!({"name": name, "place": place}));
            screen::print_json(&items.collect::<Vec<_>>())?;
        }
        Command::List { json: false } => {
            let secrets = stored.list()?;
            if secrets.is_empty() {
                eprintln!("No secrets are stored. Add one with `chancery secret set NAME`.");
            }
            let width = secrets.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
            secrets.iter().for_each(|(name, place)| println!("{name:<width$}  {}", describe(*place)));
        }
        Command::Remove { name } => {
            stored.remove(&name)?;
            println!("Removed {name}.");
        }
    }
    Ok(())
}

/// Fails if a secret that is needed cannot be read, since a missing provider key would otherwise select the demo.
pub(crate) fn check_readable(data: &DataDir) -> anyhow::Result<()> {
    let stored = StoredSecrets::of(data.root());
    let mut needed = stored.list()?.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    needed.try_for_each(|(name, _)| stored.get(&name).map(drop))
}

/// What is typed at the terminal without an echo, or else all of standard input.
pub(crate) fn read_hidden(prompt: &str) -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        return Ok(rpassword::prompt_password(prompt)?);
    }
    let text = io::read_to_string(io::stdin().take(MAX_BYTES + 1)).context("cannot read the key")?;
    ensure!(text.len() as u64 <= MAX_BYTES, "a key may be up to {} KiB", MAX_BYTES / 1024);
    Ok(text)
}

pub(crate) fn describe(place: SecretPlace) -> &'static str {
    match place {
        SecretPlace::Keychain => "the keychain",
        SecretPlace::File => "a private file",
    }
}
