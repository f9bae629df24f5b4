//! `chancery approvals`.

use anyhow::{Context as _, Result};
use schemas::{
    ApprovalId, SessionId,
    permissions::{Approval, ApprovalStatus, Choice, EditPreview},
};
use serde_json::{Map, Value, json};

use super::{
    Format,
    api::Api,
    describe::{self, field},
    one_of,
    screen::line,
    table::{self, Cell},
};

const STATUSES: &[&str] = &["pending", "approved", "denied", "expired", "withdrawn", "edited"];

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the calls that wait for leave, newest first
    List(Filter),
    /// Show what a call will do, or what an edit of it would
    Show {
        id: ApprovalId,
        #[command(flatten)]
        edit: Edit,
    },
    /// Let a call run, or an edit of it
    Approve {
        id: ApprovalId,
        /// `session` also covers the same call again for 24 hours; `always`, any call of the tool that is not destructive
        #[arg(long = "for", default_value = "once", value_parser = one_of::<Choice>(&["once", "session", "always"]))]
        reach: Choice,
        #[command(flatten)]
        edit: Edit,
    },
    /// Refuse a call. The model is told, and its task goes on
    Deny { id: ApprovalId },
}

#[derive(clap::Args)]
pub(crate) struct Edit {
    /// Replace all of the arguments with this JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
    arguments: Option<Map<String, Value>>,
    /// Change one argument, and keep the rest. VALUE is text, unless the argument holds something else: then it is JSON
    #[arg(long, value_name = "NAME=VALUE", conflicts_with = "arguments")]
    set: Vec<String>,
}

impl Edit {
    /// The arguments that the call is to have instead, if any.
    async fn arguments(self, api: &Api, id: &ApprovalId) -> Result<Option<Value>> {
        if self.set.is_empty() {
            return Ok(self.arguments.map(Value::Object));
        }
        let mut arguments = api.get::<Approval>(&format!("/v1/approvals/{id}")).await?.arguments;
        for setting in &self.set {
            let (name, value) = setting.split_once('=').context("--set takes NAME=VALUE")?;
            arguments[name] = match arguments.get(name) {
                None | Some(Value::String(_)) => value.into(),
                Some(_) => serde_json::from_str(value).with_context(|| format!("`{}` takes JSON", line(name)))?,
            };
        }
        Ok(Some(arguments))
    }
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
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
    let (action, format) = args.or_list(Action::List)?;
    match action {
        Action::List(filter) => list(api, filter, format).await,
        Action::Show { id, edit } => match edit.arguments(api, &id).await? {
            Some(arguments) => preview(api, &id, arguments, format).await,
            None => show(api, &id, format).await,
        },
        Action::Approve { id, reach, edit } => decide(api, &id, reach, edit.arguments(api, &id).await?, format).await,
        Action::Deny { id } => decide(api, &id, Choice::Deny, None, format).await,
    }
}

async fn show(api: &Api, id: &ApprovalId, format: Format) -> Result<()> {
    let approval: Approval = api.get(&format!("/v1/approvals/{id}")).await?;
    format.print(&approval, || {
        let mut text = describe::approval(&approval) + &field("status", describe::verdict(&approval));
        text.extend(approval.replaces.as_ref().map(|earlier| field("edit of", earlier)));
        text.extend(approval.replaced_by.as_ref().map(|later| field("became", later)));
        text + &field("requester", &approval.requester)
            + &field("task", &approval.task_id)
            + &field("session", &approval.session_id)
    })
}

async fn preview(api: &Api, id: &ApprovalId, arguments: Value, format: Format) -> Result<()> {
    let (path, body) = (format!("/v1/approvals/{id}"), json!({ "arguments": arguments }));
    let preview: EditPreview = api.post(&format!("{path}/preview"), &body).await?;
    let (held, EditPreview { tier, reason, summary, diff }) = (api.get(&path).await?, preview.clone());
    format.print(&preview, || describe::approval(&Approval { arguments, tier, reason, summary, diff, ..held }))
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

async fn decide(api: &Api, id: &ApprovalId, decision: Choice, arguments: Option<Value>, format: Format) -> Result<()> {
    let mut body = json!({ "decision": decision });
    if let Some(arguments) = arguments {
        body["arguments"] = arguments;
    }
    let approval: Approval = api.post(&format!("/v1/approvals/{id}"), &body).await?;
    format.print(&approval, || match approval.status {
        _ if approval.id == *id => format!("{}: {}\n", describe::verdict(&approval), line(&approval.summary)),
        ApprovalStatus::Pending => {
            format!("{}The edit has not run. It waits as approval {}\n", describe::approval(&approval), approval.id)
        }
        _ => format!("{}edited, and {}\n", describe::approval(&approval), describe::verdict(&approval)),
    })
}
