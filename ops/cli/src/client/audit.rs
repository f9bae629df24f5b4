//! `chancery receipts`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Result, anyhow};
use reqwest::Method;
use schemas::{SessionId, receipts::PublicKeys};

use super::{
    api::{Api, root_cause},
    screen,
};
use crate::{Target, verify};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Write the receipts and their checkpoints to standard output, as JSON Lines
    Export {
        /// Only this session's chain
        #[arg(long, short, value_name = "ID")]
        session: Option<SessionId>,
    },
    /// Write this installation's public keys to standard output
    Keys,
    /// Check an export offline, against keys that you trust
    Verify(verify::Args),
}

pub(super) async fn run(action: Action, target: &Target) -> Result<ExitCode> {
    match action {
        Action::Export { session } => export(&Api::new(target)?, session).await?,
        Action::Keys => screen::print_json(&Api::new(target)?.get::<PublicKeys>("/v1/receipts/keys").await?)?,
        Action::Verify(args) => return Ok(verify::run(&args)),
    }
    Ok(ExitCode::SUCCESS)
}

/// Copies the bytes as they come, since signatures cover them.
async fn export(api: &Api, session: Option<SessionId>) -> Result<()> {
    let query = [("session_id", session)];
    let mut response = api.open(Method::GET, "/v1/receipts/export", |request| request.query(&query)).await?;
    let broke_off = |error| anyhow!("the export broke off and is incomplete ({}); run it again", root_cause(&error));
    while let Some(chunk) = response.chunk().await.map_err(broke_off)? {
        io::stdout().write_all(&chunk)?;
    }
    Ok(io::stdout().flush()?)
}
