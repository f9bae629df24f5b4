//! `chancery config`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::{Actions, Format, api::Api, screen};
use crate::{Target, data_dir::DataDir, settings};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Check a file as `up` would, with the secrets that it names, and start nothing
    Check {
        /// [default: config.toml in the data directory]
        #[arg(env = "CHANCERY_CONFIG")]
        file: Option<PathBuf>,
    },
}

pub(super) async fn run(Actions { action, format }: Actions<Action>, target: &Target) -> Result<()> {
    match action {
        Some(Action::Check { file }) => settings::check_file(file.as_deref(), &DataDir::new(&target.data)?),
        None => show(format, &Api::new(target)?).await,
    }
}

async fn show(format: Format, api: &Api) -> Result<()> {
    let mut configuration: Value = api.get("/v1/configuration").await?;
    if format.json {
        return screen::print_json(&configuration);
    }
    drop_unset(&mut configuration);
    Ok(screen::print(&schemas::text::escape_controls(&toml::to_string(&configuration)?))?)
}

/// TOML has no null.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
