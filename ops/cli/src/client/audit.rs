//! `chancery receipts`.

use std::process::ExitCode;

use anyhow::Result;
use schemas::{
    CallId, SessionId, TaskId,
    receipts::{PublicKeys, ReceiptKind, ReceiptRow},
};

use super::{
    Format,
    api::Api,
    one_of, screen,
    table::{self, Cell},
};
use crate::{Target, verify};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List receipts, newest first
    List(Filter),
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

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// Only this session's chain
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// Only those about this task's calls
    #[arg(long, value_name = "ID")]
    task: Option<TaskId>,
    /// Only those about this call
    #[arg(long, value_name = "ID")]
    call: Option<CallId>,
    /// Only this kind
    #[arg(long, value_parser = one_of::<ReceiptKind>(ReceiptKind::NAMES))]
    kind: Option<ReceiptKind>,
    /// Only those about this tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(action: Action, target: &Target) -> Result<ExitCode> {
    match action {
        Action::List(filter) => list(&Api::new(target)?, filter).await?,
        Action::Export { session } => {
            Api::new(target)?
                .export("/v1/receipts/export", &[("session_id", session.map(|id| id.to_string()))])
                .await?;
        }
        Action::Keys => screen::print_json(&Api::new(target)?.get::<PublicKeys>("/v1/receipts/keys").await?)?,
        Action::Verify(args) => return Ok(verify::run(&args)),
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(api: &Api, filter: Filter) -> Result<()> {
    let query = [
        ("session_id", filter.session.map(|id| id.to_string())),
        ("task_id", filter.task.map(|id| id.to_string())),
        ("call_id", filter.call.map(|id| id.to_string())),
        ("kind", filter.kind.map(|kind| kind.to_string())),
        ("tool", filter.tool),
    ];
    let receipts: Vec<ReceiptRow> = api.list("/v1/receipts", &query, Some(filter.limit)).await?;
    table::print(&receipts, filter.format.json, "No receipts.", ["SERIAL", "WHEN", "KIND", "TASK", "SAYS"], |receipt| {
        [
            Cell::new(receipt.serial),
            receipt.at.map_or_else(|| Cell::new("-"), Cell::time),
            Cell::new(&receipt.kind),
            Cell::new(receipt.task_id.as_ref().map_or("-", |id| id.as_str())),
            Cell::prose(&receipt.summary),
        ]
    })
}
