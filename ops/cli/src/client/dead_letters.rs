//! `chancery dead-letters`.

use anyhow::Result;
use schemas::{
    LetterId,
    letters::{DeadLetter, LetterStatus},
};
use serde_json::json;

use super::{
    Format,
    api::Api,
    describe::{field, moment},
    one_of,
    screen::line,
    table::{self, Cell},
};

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the dead letters that wait for a decision, newest first
    List(Filter),
    /// Show a dead letter's message and why it failed
    Show { id: LetterId },
    /// Try the work again. Calls that it has made already do not run again
    Replay { id: LetterId },
    /// Give the work up
    Discard { id: LetterId },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Only letters with this status [default: pending]
    #[arg(long, value_parser = one_of::<LetterStatus>(&["pending", "replayed", "discarded"]))]
    status: Option<LetterStatus>,
    /// Letters of every status
    #[arg(long, short, conflicts_with = "status")]
    all: bool,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    let (action, format) = args.or_list(Action::List)?;
    let letter: DeadLetter = match action {
        Action::List(filter) => return list(api, filter, format).await,
        Action::Show { id } => api.get(&format!("/v1/dead-letters/{id}")).await?,
        Action::Replay { id } => api.post(&format!("/v1/dead-letters/{id}/replay"), &json!({})).await?,
        Action::Discard { id } => api.post(&format!("/v1/dead-letters/{id}/discard"), &json!({})).await?,
    };
    format.print(&letter, || describe(&letter))
}

fn describe(letter: &DeadLetter) -> String {
    let fields = [
        Some(field("letter", &letter.id)),
        Some(field("status", letter.status)),
        Some(field("source", line(&letter.source))),
        Some(field("since", moment(letter.created_at))),
        Some(field(
            "cause",
            match letter.failures {
                0 => line(&letter.cause),
                failures => format!("{} ({failures} failures)", line(&letter.cause)),
            },
        )),
        letter.task_id.as_ref().map(|id| field("task", id)),
        letter.session_id.as_ref().map(|id| field("session", id)),
        letter.replay_task_id.as_ref().map(|id| field("replay", id)),
        Some(field("message", line(&letter.message))),
    ];
    fields.into_iter().flatten().collect()
}

async fn list(api: &Api, filter: Filter, format: Format) -> Result<()> {
    let status = (!filter.all).then(|| filter.status.unwrap_or(LetterStatus::Pending).to_string());
    let none = status.as_ref().map_or("No dead letters.".into(), |status| format!("No {status} dead letters."));
    let letters: Vec<DeadLetter> = api.list("/v1/dead-letters", &[("status", status)], filter.limit).await?;
    table::print(&letters, format.json, &none, ["ID", "STATUS", "SINCE", "TASK", "CAUSE"], |letter| {
        [
            Cell::new(&letter.id),
            Cell::new(letter.status),
            Cell::time(letter.created_at),
            Cell::new(letter.task_id.as_ref().map_or("-", |id| id.as_str())),
            Cell::prose(&letter.cause),
        ]
    })
}
