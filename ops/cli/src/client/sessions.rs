//! `chancery sessions`.

use anyhow::Result;
use schemas::{
    SessionId,
    session::{SessionSummary, Transcript},
};

use super::{
    Format,
    api::Api,
    describe::{self, field, moment},
    or_list,
    screen::{BOLD, paint},
    table::{self, Cell},
};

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
    /// List sessions, most recently used first
    List(Filter),
    /// Show a session's conversation
    Show { id: SessionId },
}

#[derive(Default, PartialEq, clap::Args)]
struct Filter {
    /// Only sessions with a prompt that has all these words near its start
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<()> {
    match or_list(args.action, args.filter, Action::List)? {
        Action::List(filter) => {
            let sessions: Vec<SessionSummary> =
                api.list("/v1/sessions", &[("search", filter.search)], filter.limit).await?;
            table::print(&sessions, args.format.json, "No sessions.", ["ID", "STATE", "USED", "TITLE"], |session| {
                let SessionSummary { id, state, updated_at, title, .. } = session;
                [Cell::new(id), Cell::new(state), Cell::time(*updated_at), Cell::prose(title)]
            })
        }
        Action::Show { id } => {
            let transcript = transcript(api, &id).await?;
            args.format.print(&transcript, || {
                format!("{}\n", paint(BOLD, format_args!("Session {id}")))
                    + &field("state", transcript.session.state)
                    + &field("created", moment(transcript.session.created_at))
                    + &field("used", moment(transcript.session.updated_at))
                    + &describe::conversation(&transcript.messages)
            })
        }
    }
}

pub(super) async fn transcript(api: &Api, id: &SessionId) -> Result<Transcript> {
    api.get(&format!("/v1/sessions/{id}")).await
}
