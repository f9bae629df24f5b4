//! `chancery effects`.

use anyhow::Result;
use schemas::{
    CallId,
    receipts::{Effect, EffectStatus, Resolution},
};
use serde_json::json;

use super::{
    Format,
    api::Api,
    describe::{self, field},
    one_of,
    screen::line,
    table::{self, Cell},
};

const STATUSES: &[&str] = &["running", "succeeded", "failed", "unknown", "retrying"];

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the calls whose outcome is unknown, newest first
    List(Filter),
    /// Show a call and what is known of it
    Show { id: CallId },
    /// Say what became of a call whose outcome is unknown
    Resolve {
        id: CallId,
        /// `retry` runs it again, which repeats the effect if it did happen
        #[arg(value_parser = one_of::<Resolution>(&["happened", "failed", "retry"]))]
        resolution: Resolution,
    },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Only effects with this status [default: unknown]
    #[arg(long, value_parser = one_of::<EffectStatus>(STATUSES))]
    status: Option<EffectStatus>,
    /// Effects of every status
    #[arg(long, short, conflicts_with = "status")]
    all: bool,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let (action, format) = args.or_list(Action::List)?;
    match action {
        Action::List(filter) => list(api, filter, format).await,
        Action::Show { id } => {
            let effect: Effect = api.get(&format!("/v1/effects/{id}")).await?;
            format.print(&effect, || {
                describe::effect(&effect)
                    + &field("status", describe::outcome(&effect))
                    + &field("task", &effect.task_id)
                    + &field("session", &effect.session_id)
            })
        }
        Action::Resolve { id, resolution } => {
            let effect: Effect = api.post(&format!("/v1/effects/{id}"), &json!({ "resolution": resolution })).await?;
            format.print(&effect, || format!("{}: {}\n", line(&effect.tool), describe::outcome(&effect)))
        }
    }
}

async fn list(api: &Api, filter: Filter, format: Format) -> Result<()> {
    let status = (!filter.all).then(|| filter.status.unwrap_or(EffectStatus::Unknown).to_string());
    let none = status.as_ref().map_or("No effects.".into(), |status| format!("No {status} effects."));
    let effects: Vec<Effect> = api.list("/v1/effects", &[("status", status)], filter.limit).await?;
    table::print(&effects, format.json, &none, ["ID", "STATUS", "STARTED", "TOOL", "ARGUMENTS"], |effect| {
        [
            Cell::new(&effect.id),
            Cell::styled(describe::effect_style(effect.status), effect.status),
            Cell::time(effect.created_at),
            Cell::new(&effect.tool),
            Cell::prose(&describe::brief_arguments(&effect.arguments)),
        ]
    })
}
