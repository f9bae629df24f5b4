//! `chancery init`: from a provider and a key to a configuration that is known to work.

mod interview;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anstream::{eprintln, println};
use anyhow::{Context as _, ensure};
use kit::config::{Config, Model, variable};
use secrecy::ExposeSecret;

use crate::{Target, client::invocation, json_file, secret_command::Keeping};

const NAME: &str = "default";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    answers: interview::Answers,
    /// The file to write or add to [default: config.toml in the data directory, which `up` reads]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    keeping: Keeping,
}

pub(crate) async fn run(args: Args, target: &Target) -> anyhow::Result<()> {
    let data = target.on_this_host()?;
    let file = args.config.clone().unwrap_or_else(|| Config::usual_file(data.root()));
    let earlier = without_a_model(&file, data.root())?;
    let (model, key) = args.answers.complete()?;
    let text = with_model(&earlier, &model).with_context(|| format!("cannot add a model to {}", file.display()))?;

    eprintln!("Making one test call…");
    let variables = |name: &str| match &key {
        Some(key) if model.api_key_env.as_deref() == Some(name) => Some(key.expose_secret().to_owned()),
        _ => variable(name),
    };
    let alone = Config { models: BTreeMap::from([(NAME.into(), model.clone())]), ..Config::default() };
    let trial = llm::try_model(&alone, NAME, &variables).await.context("nothing was saved, as the test call failed")?;
    println!("{}: answered in {:.1?}.", trial.description, trial.elapsed);

    if let (Some(name), Some(key)) = (&model.api_key_env, &key) {
        args.keeping.store(name, key, &data)?;
    }
    write(&file, &earlier, &text)?;
    println!("Wrote {}.", file.display());
    let named = args.config.map(|file| format!(" --config {}", invocation::quoted(&file.to_string_lossy())));
    let verb = if data.require_running().is_ok() { "Restart" } else { "Start" };
    println!("{verb} Chancery with: {} up{}", invocation::program(target), named.unwrap_or_default());
    Ok(())
}

/// The file's text, which is empty if there is no file.
fn without_a_model(file: &Path, data_dir: &Path) -> anyhow::Result<String> {
    let text = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", file.display()))?,
    };
    ensure!(
        !Config::load(Some(file), data_dir)?.models.contains_key(NAME),
        "{} has [models.{NAME}] already: edit it there, or replace its key with `chancery secret set`",
        file.display()
    );
    Ok(text)
}

/// Appends, so that comments and layout stay, and leaves out what is the default anyway.
fn with_model(earlier: &str, model: &Model) -> anyhow::Result<String> {
    let (mut table, defaults) = (toml::Table::try_from(model)?, toml::Table::try_from(Model::default())?);
    table.retain(|key, value| key == "provider" || defaults.get(key) != Some(value));
    let gap = if earlier.is_empty() { "" } else { "\n" };
    let text = format!("{earlier}{gap}[models.{NAME}]\n{table}");
    ensure!(toml::from_str::<Config>(&text).is_ok(), "its `models` is an inline table, so edit it by hand");
    Ok(text)
}

/// A file that exists keeps its owner, its mode and any link to it.
fn write(file: &Path, earlier: &str, text: &str) -> anyhow::Result<()> {
    let Some(added) = text.strip_prefix(earlier).filter(|_| file.exists()) else {
        return json_file::write_text(file, text);
    };
    let append = || File::options().append(true).open(file)?.write_all(added.as_bytes());
    append().with_context(|| format!("cannot write {}", file.display()))
}
