//! `chancery memory`.

use std::path::PathBuf;

use anyhow::Result;
use reqwest::Method;
use schemas::{
    GroupId, MemoryId,
    memory::{
        Forgotten, Memory, MemoryChange, MemoryExport, MemoryKind, MemoryState, MemoryStatus, NewMemory, Recalled,
        SetLearning,
    },
};

use super::{
    Format,
    api::Api,
    describe::{count, field, moment},
    one_of,
    screen::{self, DIM, line, paint},
    search::{self, Words},
    table::{self, Cell},
};
use crate::Target;

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List your memories and your workspaces', newest first
    List(Filter),
    /// Remember something
    Add {
        #[arg(required = true)]
        text: Vec<String>,
        /// A fact is recalled when it bears on a task. The others are in every prompt [default: fact]
        #[arg(long, short, ignore_case = true, value_parser = one_of::<MemoryKind>(MemoryKind::NAMES))]
        kind: Option<MemoryKind>,
        /// Whose note it is
        #[arg(long, value_name = "HANDLE")]
        agent: Option<String>,
        /// Share a fact with this workspace, or add to its pool
        #[arg(long, short, value_name = "ID")]
        workspace: Option<GroupId>,
        /// Such as confidential
        #[arg(long)]
        label: Option<String>,
    },
    /// Search by words and by meaning
    Search(Words),
    /// Show one, with where it came from
    Show { id: MemoryId },
    /// Replace its text
    Edit {
        id: MemoryId,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Accept a proposal, or restore what was archived or superseded
    #[command(alias = "restore")]
    Accept { id: MemoryId },
    /// Take it out of use, and keep it
    Archive { id: MemoryId },
    /// Erase it for good, with its earlier versions
    Forget {
        #[arg(required_unless_present = "all")]
        id: Option<MemoryId>,
        /// Erase all of your private memories, and your graph
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Print all of them and your graph, as JSON
    Export,
    /// Say whether anything may be learned from your tasks
    Learning {
        #[arg(ignore_case = true)]
        switch: Switch,
    },
    /// Say whether learning is on, and how search stands
    Status,
    /// Fill the vector and graph stores afresh from the SQL rows
    Reindex,
    /// Download the local embedder (91 MB), and print its folder
    FetchEmbedder {
        /// A folder for `memory.embedder_folder` [default: the user's cache]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Switch {
    On,
    Off,
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    #[arg(long, short, ignore_case = true, value_parser = one_of::<MemoryKind>(MemoryKind::NAMES))]
    kind: Option<MemoryKind>,
    #[arg(long, ignore_case = true, value_parser = one_of::<MemoryStatus>(MemoryStatus::NAMES))]
    status: Option<MemoryStatus>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, target: &Target) -> Result<()> {
    let (action, format) = args.or_list(Action::List)?;
    let api = || Api::new(target);
    let change = async |id: MemoryId, text: Option<Vec<String>>, status| {
        let change = MemoryChange { text: text.map(|words| words.join(" ")), status };
        let memory = api()?.send(Method::PATCH, &format!("/v1/memories/{id}"), &change).await?;
        format.print(&memory, || show(&memory))
    };
    let state = |state: MemoryState| format.print(&state, || standing(&state));
    match action {
        Action::List(filter) => list(&api()?, filter, format).await,
        Action::Add { text, kind, agent, workspace, label } => {
            let memory: Memory =
                api()?.post("/v1/memories", &NewMemory { text: text.join(" "), kind, agent, workspace, label }).await?;
            format.print(&memory, || format!("{}\n", memory.id))
        }
        Action::Search(words) => {
            let recalled: Recalled = words.search(&api()?, "/v1/memories/search", None).await?;
            let related: String = recalled.edges.iter().map(|edge| format!("{}\n", paint(DIM, line(edge)))).collect();
            format.print(&recalled, || {
                search::results(&recalled.found, |it| [it.text.clone(), it.id.to_string(), String::new()]) + &related
            })
        }
        Action::Show { id } => {
            let memory = api()?.get(&format!("/v1/memories/{id}")).await?;
            format.print(&memory, || show(&memory))
        }
        Action::Edit { id, text } => change(id, Some(text), None).await,
        Action::Accept { id } => change(id, None, Some(MemoryStatus::Active)).await,
        Action::Archive { id } => change(id, None, Some(MemoryStatus::Archived)).await,
        Action::Forget { id, .. } => {
            let gone: Forgotten =
                api()?.delete(&id.map_or("/v1/memories".into(), |id| format!("/v1/memories/{id}"))).await?;
            format.print(&gone, || {
                format!("Forgot {} {}\n", gone.memories, if gone.memories == 1 { "memory" } else { "memories" })
            })
        }
        Action::Export => screen::print_json(&api()?.get::<MemoryExport>("/v1/memories/export").await?),
        Action::Learning { switch } => {
            state(api()?.send(Method::PUT, "/v1/memory", &SetLearning { learning: switch == Switch::On }).await?)
        }
        Action::Status => state(api()?.get("/v1/memory").await?),
        Action::Reindex => state(api()?.post("/v1/memory/reindex", &()).await?),
        Action::FetchEmbedder { to } => fetch_embedder(to).await,
    }
}

async fn list(api: &Api, Filter { kind, status, limit }: Filter, format: Format) -> Result<()> {
    let query = [("kind", kind.map(|kind| kind.to_string())), ("status", status.map(|status| status.to_string()))];
    let memories: Vec<Memory> = api.list("/v1/memories", &query, limit).await?;
    table::print(&memories, format.json, "No memories.", ["ID", "KIND", "STATUS", "BY", "TEXT"], |it| {
        [Cell::new(&it.id), Cell::new(it.kind), Cell::new(it.status), Cell::new(it.source.by), Cell::prose(&it.text)]
    })
}

fn show(memory: &Memory) -> String {
    let mut text = format!("{}\n", line(&memory.text))
        + &field("id", &memory.id)
        + &field("kind", memory.kind)
        + &field("status", memory.status)
        + &field("seen by", line(&memory.visibility))
        + &field(
            "written",
            format_args!("{} by the {} for {}", moment(memory.created_at), memory.source.by, memory.source.author),
        );
    text.extend(memory.agent.iter().map(|agent| field("agent", line(agent))));
    text.extend(memory.source.session_id.iter().map(|session| field("session", session)));
    text.extend(memory.tainted.then(|| field("drawn from", "untrusted content")));
    text.extend(memory.labels.iter().map(|label| field("label", line(label))));
    text.extend(memory.replaces.iter().map(|earlier| field("replaces", earlier)));
    text
}

fn standing(state: &MemoryState) -> String {
    let learning = match (state.learning, state.observes) {
        (true, true) => "on",
        (true, false) => "on, but the installation's observer is off",
        (false, _) => "off",
    };
    field("learning", learning)
        + &field("embedder", line(state.embedder.as_ref().or(state.notice.as_ref()).cloned().unwrap_or_default()))
        + &field("waiting", count(state.unembedded, "vector"))
        + &field("vectors", line(&state.vector_store))
        + &field("graph", line(&state.graph_store))
}

async fn fetch_embedder(folder: Option<PathBuf>) -> Result<()> {
    let bar = crate::bar::of_bytes(0);
    let fetched = memory::fetch_embedder(folder, |name, done, size| {
        bar.set_message(name.to_owned());
        bar.set_length(size.unwrap_or(done));
        bar.set_position(done);
    });
    let fetched = fetched.await;
    bar.finish_and_clear();
    Ok(screen::print(&format!("{}\n", fetched?.display()))?)
}
