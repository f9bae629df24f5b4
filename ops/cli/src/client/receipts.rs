//! `chancery receipts`.

use std::process::ExitCode;

use anyhow::Result;
use schemas::{
    ActorId, CallId, SessionId, TaskId,
    evidence::AlarmState,
    receipts::{PublicKeys, ReceiptKind, ReceiptRow},
};

use super::{
    Format,
    api::{Api, step},
    describe::moment,
    one_of,
    screen::{self, line},
    table::{self, Cell},
};
use crate::{Target, rotate, verify};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List receipts, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// At most this many
        #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
        limit: usize,
        #[command(flatten)]
        format: Format,
    },
    /// Write the receipts and their checkpoints to standard output, as JSON Lines. With a filter, a slice of them
    Export(Filter),
    /// Write one task's receipts to standard output, with the arguments and results that they stand for
    Prove { task: TaskId },
    /// Write this installation's public keys to standard output
    Keys,
    /// Check an export, a slice or a proof offline, against keys that you trust
    Verify(verify::Args),
    /// Write one signed line that commits to every chain of every organisation
    Checkpoint,
    /// Say whether the stored receipts are broken. Exits 1 if they are
    Alarm {
        /// Accept them as they are, and let calls run again
        #[arg(long)]
        clear: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Make a new signing key on this host
    Rotate(rotate::Args),
    /// Mark an earlier signing key as compromised, for good
    Compromise { keyid: String },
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
    /// Only where this person asked, approved, resolved, answered or acted
    #[arg(long, value_name = "ID")]
    person: Option<ActorId>,
    /// Only the calls that this person allowed
    #[arg(long, value_name = "ID")]
    approver: Option<ActorId>,
    /// Only in this day, month or year of UTC, such as 2027-03
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["since", "until"])]
    period: Option<String>,
    /// From the start of this one
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// To the end of this one
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

impl Filter {
    fn query(self) -> [(&'static str, Option<String>); 9] {
        [
            ("session_id", self.session.map(|id| id.to_string())),
            ("task_id", self.task.map(|id| id.to_string())),
            ("call_id", self.call.map(|id| id.to_string())),
            ("kind", self.kind.map(|kind| kind.to_string())),
            ("tool", self.tool),
            ("person", self.person.map(|id| id.to_string())),
            ("approver", self.approver.map(|id| id.to_string())),
            ("since", self.since.or(self.period.clone())),
            ("until", self.until.or(self.period)),
        ]
    }
}

pub(super) async fn run(action: Action, target: &Target) -> Result<ExitCode> {
    let api = || Api::new(target);
    match action {
        Action::List { filter, limit, format } => {
            print(&api()?.list("/v1/receipts", &filter.query(), Some(limit)).await?, format)?
        }
        Action::Export(filter) => api()?.export("/v1/receipts/export", &filter.query()).await?,
        Action::Prove { task } => api()?.export(&format!("/v1/tasks/{task}/proof"), &[]).await?,
        Action::Checkpoint => api()?.export("/v1/receipts/checkpoint", &[]).await?,
        Action::Keys => screen::print_json(&api()?.get::<PublicKeys>("/v1/receipts/keys").await?)?,
        Action::Verify(args) => return Ok(verify::run(&args)),
        Action::Alarm { clear, format } => return alarm(&api()?, clear, format).await,
        Action::Rotate(args) => rotate::run(args, target)?,
        Action::Compromise { keyid } => {
            let path = format!("/v1/receipts/keys/{}/compromise", step(&keyid));
            screen::print_json(&api()?.post::<PublicKeys>(&path, &serde_json::json!({})).await?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn alarm(api: &Api, clear: bool, format: Format) -> Result<ExitCode> {
    let state: AlarmState =
        if clear { api.delete("/v1/receipts/alarm").await? } else { api.get("/v1/receipts/alarm").await? };
    format.print(&state, || match (&state.alarm, state.checked_at) {
        (Some(alarm), _) => format!(
            "Calls are refused since {}: receipt {}: {}\n",
            moment(alarm.raised_at),
            alarm.position,
            line(&alarm.cause)
        ),
        (None, Some(at)) => format!("No alarm. The store was last checked {}\n", moment(at)),
        (None, None) => "No alarm. The store has not been checked yet\n".into(),
    })?;
    Ok(if state.alarm.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(receipts: &[ReceiptRow], format: Format) -> Result<()> {
    table::print(receipts, format.json, "No receipts.", ["SERIAL", "WHEN", "KIND", "TASK", "SAYS"], |receipt| {
        [
            Cell::new(receipt.serial),
            receipt.at.map_or_else(|| Cell::new("-"), Cell::time),
            Cell::new(&receipt.kind),
            Cell::new(receipt.task_id.as_ref().map_or("-", |id| id.as_str())),
            Cell::prose(&receipt.summary),
        ]
    })
}
