//! `chancery artifacts`, and the files that `run` and `chat` attach.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, IsTerminal, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Method;
use schemas::{
    ArtifactId, Digest, SessionId, TaskId,
    artifact::{self, Artifact, MAX_ARTIFACT_BYTES, MAX_ATTACHMENTS, TaskArtifact},
    task::Task,
};

use super::{
    Format,
    api::{Api, root_cause},
    describe,
    screen::line,
    table::{self, Cell},
};

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the artifacts that tasks hold, newest first
    List(Filter),
    /// Download one, by default to a new file with its name
    Get {
        id: ArtifactId,
        /// A file to replace, a folder to save it in, or `-` for standard output
        #[arg(long, short, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Erase one for good, from every task that holds it
    Delete { id: ArtifactId },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Only this task's
    #[arg(long, short, value_name = "ID")]
    task: Option<TaskId>,
    /// Only this session's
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
        Action::Get { id, output } => get(api, &id, output, format).await,
        Action::Delete { id } => {
            let artifact: Artifact = api.delete(&format!("/v1/artifacts/{id}")).await?;
            format.print(&artifact, || format!("Erased {}\n", line(&artifact.name)))
        }
    }
}

async fn list(api: &Api, Filter { task, session, limit }: Filter, format: Format) -> Result<()> {
    let query = [("task_id", task.as_ref().map(TaskId::to_string)), ("session_id", session.map(|id| id.to_string()))];
    let held: Vec<TaskArtifact> = api.list("/v1/artifacts", &query, limit).await?;
    if let Some(id) = task.filter(|_| held.is_empty()) {
        // A mistyped id must not pass for a task with no files.
        api.get::<Task>(&format!("/v1/tasks/{id}")).await?;
    }
    table::print(&held, format.json, "No artifacts.", ["ID", "TASK", "FROM", "CREATED", "SIZE", "NAME"], |held| {
        [
            Cell::new(&held.artifact.id),
            Cell::new(&held.task_id),
            Cell::new(if held.call_id.is_some() { "tool" } else { "person" }),
            Cell::time(held.created_at),
            Cell::new(describe::size(held.artifact.size)),
            Cell::new(&held.artifact.name),
        ]
    })
}

async fn get(api: &Api, id: &ArtifactId, output: Option<PathBuf>, format: Format) -> Result<()> {
    let is_piped = output.as_deref() == Some(Path::new("-"));
    ensure!(!is_piped || !io::stdout().is_terminal(), "an artifact could take over a terminal: pipe it, or save it");
    let artifact: Artifact = api.get(&format!("/v1/artifacts/{id}")).await?;
    let response = api.open(Method::GET, &format!("/v1/artifacts/{id}/content"), |request| request).await?;
    let content = response.bytes().await.map_err(|error| anyhow!("the download broke off: {}", root_cause(&error)))?;
    ensure!(Digest::of(&content) == artifact.digest, "what arrived does not match the artifact's digest");
    if is_piped {
        io::stdout().write_all(&content)?;
        return Ok(io::stdout().flush()?);
    }
    let saved = match output {
        Some(file) if !file.is_dir() => {
            fs::write(&file, &content).with_context(|| format!("cannot write {}", file.display()))?;
            file
        }
        folder => save_new(&folder.unwrap_or_default(), &artifact.name, &content)?,
    };
    format.print(&artifact, || format!("Saved {} ({})\n", line(saved.display()), describe::size(artifact.size)))
}

/// A model may have chosen the name, so it replaces no file and makes none that other programs read unasked.
fn save_new(folder: &Path, name: &str, content: &[u8]) -> Result<PathBuf> {
    let name = artifact::file_name(name);
    let file = folder.join(name.strip_prefix('.').map_or_else(|| name.clone(), |rest| format!("_{rest}")));
    match File::create_new(&file).and_then(|mut new| new.write_all(content)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists; to replace it or to choose another name, pass --output", file.display())
        }
        written => written.with_context(|| format!("cannot write {}", file.display()))?,
    }
    Ok(file)
}

pub(super) async fn upload_all(api: &Api, files: &[PathBuf], label: Option<&str>) -> Result<Vec<ArtifactId>> {
    ensure!(files.len() <= MAX_ATTACHMENTS, "a task takes at most {MAX_ATTACHMENTS} attachments");
    let mut ids = Vec::new();
    for file in files {
        ids.push(upload(api, file, label).await?.id);
    }
    Ok(ids)
}

pub(super) async fn upload(api: &Api, file: &Path, label: Option<&str>) -> Result<Artifact> {
    let (name, mut content) = (file.file_name().unwrap_or_default().to_string_lossy(), Vec::new());
    let read = File::open(file).and_then(|file| file.take(MAX_ARTIFACT_BYTES as u64 + 1).read_to_end(&mut content));
    read.with_context(|| format!("cannot attach {}", file.display()))?;
    artifact::check_size(&name, content.len() as u64)?;
    api.upload(&name, label, content.into()).await
}

/// A path as it is typed in a chat, or as a terminal pastes a file that is dropped on it.
pub(super) fn typed_path(typed: &str) -> PathBuf {
    let typed = typed.trim();
    let unquoted = ['"', '\''].into_iter().find_map(|quote| typed.strip_prefix(quote)?.strip_suffix(quote));
    let path = unquoted.map_or_else(|| typed.replace("\\ ", " "), str::to_owned);
    match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((below, home)) => home.join(below),
        None => path.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_stays_in_its_folder_and_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        for (name, saved) in [("../a.txt", "_._a.txt"), (".envrc", "_envrc"), ("a.txt", "a.txt")] {
            assert_eq!(save_new(folder.path(), name, b"first").unwrap(), folder.path().join(saved));
        }
        assert!(save_new(folder.path(), "a.txt", b"second").unwrap_err().to_string().contains("--output"));
        assert_eq!(fs::read(folder.path().join("a.txt")).unwrap(), b"first");
    }

    #[test]
    fn a_path_reads_the_same_however_it_was_pasted() {
        for typed in ["/a/my file.csv", " '/a/my file.csv' ", "\"/a/my file.csv\"", "/a/my\\ file.csv "] {
            assert_eq!(typed_path(typed), Path::new("/a/my file.csv"));
        }
    }
}
