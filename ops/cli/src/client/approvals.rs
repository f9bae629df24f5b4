//! `chancery approvals`.

use anyhow::Result;
use schemas::{
    ApprovalId, SessionId,
    permissions::{Approval, ApprovalStatus, Choice},
};
use serde_json::json;

use super::{
    Format,
    api::Api,
    describe::{self, field},
    one_of, or_list,
    screen::line,
    table::{self, Cell},
};

const STATUSES: &[&str] = &["pending", "approved", "denied", "expired", "withdrawn"];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the calls that wait for leave, newest first
    List(Filter),
    /// Show what a call will do
    Show { id: ApprovalId },
    /// Let a call run
    Approve {
        id: ApprovalId,
        /// `session` also covers the same call again for 24 hours; `always`, any call of the tool that is not destructive
        #[arg(long = "for", default_value = "once", value_parser = one_of::<Choice>(&["once", "session", "always"]))]
        reach: Choice,
    },
    /// Refuse a call. The model is told, and its task goes on
    Deny { id: ApprovalId },
}

#[derive(Default, PartialEq, clap::Args)]
struct Filter {
    /// Only approvals with this status [default: pending]
    #[arg(long, value_parser = one_of::<ApprovalStatus>(STATUSES))]
    status: Option<ApprovalStatus>,
    /// Approvals of every status
    #[arg(long, short, conflicts_with = "status")]
    all: bool,
    /// Only this session's approvals
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    match or_list(args.action, args.filter, Action::List)? {
        Action::List(filter) => list(api, filter, args.format).await,
        Action::Show { id } => {
            let approval: Approval = api.get(&format!("/v1/approvals/{id}")).await?;
            args.format.print(&approval, || {
                describe::approval(&approval)
                    + &field("status", describe::verdict(&approval))
                    + &field("requester", &approval.requester)
                    + &field("task", &approval.task_id)
                    + &field("session", &approval.session_id)
            })
        }
        Action::Approve { id, reach } => decide(api, &id, reach, args.format).await,
        Action::Deny { id } => decide(api, &id, Choice::Deny, args.format).await,
    }
}

async fn list(api: &Api, filter: Filter, format: Format) -> Result<()> {
    let status = (!filter.all).then(|| filter.status.unwrap_or(ApprovalStatus::Pending).to_string());
    let none = status.as_ref().map_or("No approvals.".into(), |status| format!("No {status} approvals."));
    let query = [("status", status), ("session_id", filter.session.map(|session| session.to_string()))];
    let approvals: Vec<Approval> = api.list("/v1/approvals", &query, filter.limit).await?;
    table::print(&approvals, format.json, &none, ["ID", "STATUS", "ASKED", "TOOL", "SUMMARY"], |approval| {
        [
            Cell::new(&approval.id),
            Cell::styled(describe::approval_style(approval.status), approval.status),
            Cell::time(approval.created_at),
            Cell::new(&approval.tool),
            Cell::prose(&approval.summary),
        ]
    })
}

async fn decide(api: &Api, id: &ApprovalId, decision: Choice, format: Format) -> Result<()> {
    let approval: Approval = api.post(&format!("/v1/approvals/{id}"), &json!({ "decision": decision })).await?;
    format.print(&approval, || format!("{}: {}\n", describe::verdict(&approval), line(&approval.summary)))
}
