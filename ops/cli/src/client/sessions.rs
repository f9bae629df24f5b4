//! `chancery sessions`.

use std::{path::PathBuf, process::ExitCode, slice};

use anyhow::Result;
use schemas::{
    SessionId, TaskId,
    fork::{NewFork, NewRetry},
    memory::{Found, TurnExcerpt},
    session::{SessionSummary, Transcript},
};

use super::{
    api::Api,
    describe::{self, field, moment},
    follow::Follower,
    forks::{self, ExportFormat},
    keyboard::Keyboard,
    progress::Output,
    prompt::exit_code,
    screen::{self, BOLD, DIM, paint},
    search::{self, Words},
    table::{self, Cell},
};

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List sessions, most recently used first
    List(Filter),
    /// Search the prompts and answers of the conversations that you may see
    Search(Words),
    /// Show a session's conversation, with its messages numbered
    Show { id: SessionId },
    /// Start a session from another's messages, and print its id
    Fork {
        id: SessionId,
        /// The number of the last message to keep, as `show` gives it. Without it, all are kept
        #[arg(long, value_name = "N")]
        at: Option<usize>,
        /// Who sees the fork: private, team:ID, workspace or organisation [default: private]
        #[arg(long, value_name = "RING")]
        visibility: Option<String>,
    },
    /// Have the latest prompt answered again. Calls that ran are kept, and do not run again
    Retry {
        id: SessionId,
        /// Answer this earlier task again, in a fork
        #[arg(long, value_name = "ID")]
        task: Option<TaskId>,
        /// A model's name, a tier (fast, smart) or auto
        #[arg(long, short, value_name = "NAME")]
        model: Option<String>,
    },
    /// Write out a whole conversation, compacted messages included
    Export {
        id: SessionId,
        /// Without it, JSON for --json or a file named *.json, and otherwise Markdown
        #[arg(long = "format", value_name = "FORMAT", conflicts_with = "json")]
        kind: Option<ExportFormat>,
        /// Write to this new file, in place of standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Only sessions with a prompt that has all these words near its start
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<ExitCode> {
    let (action, format) = args.or_list(Action::List)?;
    match action {
        Action::List(filter) => {
            let sessions: Vec<SessionSummary> =
                api.list("/v1/sessions", &[("search", filter.search)], filter.limit).await?;
            table::print(&sessions, format.json, "No sessions.", ["ID", "STATE", "USED", "TITLE"], |session| {
                let SessionSummary { id, state, updated_at, title, origin, moved_to, .. } = session;
                let state = if moved_to.is_some() { "moved".into() } else { state.to_string() };
                let mark = if origin.as_ref().is_some_and(|origin| !origin.automatic) { "(fork) " } else { "" };
                [Cell::new(id), Cell::new(state), Cell::time(*updated_at), Cell::prose(&format!("{mark}{title}"))]
            })?;
        }
        Action::Search(words) => {
            let found: Found<TurnExcerpt> = words.search(api, "/v1/sessions/search", None).await?;
            let parts = |turn: &TurnExcerpt| [turn.prompt.clone(), turn.session_id.to_string(), turn.answer.clone()];
            format.print(&found, || search::results(&found, parts))?;
        }
        Action::Show { id } => {
            let transcript = transcript(api, &id).await?;
            format.print(&transcript, || show(&transcript))?;
        }
        Action::Fork { id, at, visibility } => {
            let fork = forks::fork(api, &id, &NewFork { at, visibility }).await?;
            format.print(&fork, || format!("{}\n", fork.id))?;
            screen::note(DIM, format_args!("To go on: {} chat --session {}", api.program, fork.id));
        }
        Action::Retry { id, task, model } => {
            let keyboard = Keyboard::on_stdin();
            let output = if format.json { Output::Nothing } else { Output::for_stdout() };
            let follower = Follower { api, keyboard: keyboard.as_ref(), output };
            let task = forks::retry(&follower, &id, &NewRetry { task_id: task, model }).await?;
            format.print(&task, String::new)?;
            return Ok(exit_code(task.status));
        }
        Action::Export { id, kind, output } => {
            let kind = kind.or(format.json.then_some(ExportFormat::Json));
            forks::export(api, &id, kind.unwrap_or(ExportFormat::of(output.as_deref())), output.as_deref()).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn show(Transcript { session, messages, .. }: &Transcript) -> String {
    let origin = session.origin.as_ref().map(|origin| &origin.session_id);
    let links = [("from", origin), ("moved to", session.moved_to.as_ref())];
    let links = links.into_iter().filter_map(|(label, id)| Some(field(label, id?)));
    let numbered = messages.iter().zip(1..).map(|(message, number)| {
        let text = describe::conversation(slice::from_ref(message));
        format!("\n{}\n{}", paint(DIM, format_args!("#{number}")), text.trim_start_matches('\n'))
    });
    format!("{}\n", paint(BOLD, format_args!("Session {}", session.id)))
        + &field("state", session.state)
        + &field("created", moment(session.created_at))
        + &field("used", moment(session.updated_at))
        + &links.chain(numbered).collect::<String>()
}

pub(super) async fn transcript(api: &Api, id: &SessionId) -> Result<Transcript> {
    api.get(&format!("/v1/sessions/{id}")).await
}
