//! `chancery agents`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, ensure};
use registry::file::AgentFile;
use schemas::{
    agents::{Agent, AgentDiff, AgentVersion, MAX_AGENT_BYTES, PushAgent, StageAgent, ValidateAgent, Validation},
    text::escape_controls,
};
use serde_json::json;

use super::{
    Format,
    api::{Api, step},
    screen::{self, BAD, WAITING, line, paint},
    table::{self, Cell},
    text_file,
};
use crate::Target;

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the agents that you can use
    List,
    /// Check files, and store nothing
    Validate {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Ask no installation, and so leave the names of tools and models unchecked
        #[arg(long)]
        offline: bool,
    },
    /// Make each file its agent's current version. If any is faulty, none is pushed
    Push {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Who may use it: private, team:ID, workspace:ID or organisation [default: as it is, or private]
        #[arg(long, value_name = "RING")]
        visibility: Option<String>,
    },
    /// Store a file as a version that new tasks do not run yet, so that it can be evaluated
    Stage { file: PathBuf },
    /// Have new tasks run a stored version
    Promote {
        handle: String,
        version: u32,
        /// Who may use it: private, team:ID, workspace:ID or organisation [default: as it is]
        #[arg(long, value_name = "RING")]
        visibility: Option<String>,
    },
    /// Print an agent's file
    Show {
        handle: String,
        /// [default: the current one]
        version: Option<u32>,
    },
    /// List an agent's versions
    Versions { handle: String },
    /// Compare two versions, by default the current one with the one before
    Diff { handle: String, from: Option<u32>, to: Option<u32> },
    /// Have new tasks run another version
    Rollback {
        handle: String,
        /// [default: the one before the current one]
        version: Option<u32>,
    },
    /// Take an agent out of use. A push brings it back, with its versions
    Retire { handle: String },
}

pub(super) async fn run(Args { action, format }: Args, target: &Target) -> Result<ExitCode> {
    let action = action.unwrap_or(Action::List);
    if let Action::Validate { files, offline } = &action {
        let api = (!offline).then(|| Api::new(target)).transpose()?;
        return validate(api.as_ref(), files, format).await;
    }
    let (api, path) = (&Api::new(target)?, |handle: &str| format!("/v1/agents/{}", step(handle)));
    let number = |version: Option<u32>| version.map(|version| version.to_string());
    match action {
        Action::List | Action::Validate { .. } => list(api, format).await?,
        Action::Push { files, visibility } => return push(api, &files, visibility, format).await,
        Action::Stage { file } => {
            let source = read(&file)?;
            if !check(Some(api), &file, &source).await?.errors.is_empty() {
                return Ok(ExitCode::FAILURE);
            }
            let agent: Agent = api.post("/v1/agent-versions", &StageAgent { source }).await?;
            format.print(&agent, || format!("Staged version {}. {}", agent.latest_version, standing(&agent)))?;
        }
        Action::Promote { handle, version, visibility } => {
            let agent: Agent =
                api.post(&(path(&handle) + "/promote"), &json!({"version": version, "visibility": visibility})).await?;
            format.print(&agent, || standing(&agent))?;
        }
        Action::Show { handle, version } => {
            let file: AgentVersion = api.get_with(&(path(&handle) + "/file"), &[("version", number(version))]).await?;
            format.print(&file, || escape_controls(&file.source))?;
        }
        Action::Versions { handle } => versions(&api.list(&(path(&handle) + "/versions"), &[], None).await?, format)?,
        Action::Diff { handle, from, to } => {
            let diff: AgentDiff =
                api.get_with(&(path(&handle) + "/diff"), &[("from", number(from)), ("to", number(to))]).await?;
            format.print(&diff, || escape_controls(&diff.diff))?;
        }
        Action::Rollback { handle, version } => {
            let version = match version {
                Some(version) => version,
                None => api.get::<Agent>(&path(&handle)).await?.version - 1,
            };
            ensure!(version > 0, "no version comes before the first");
            let agent: Agent = api.post(&(path(&handle) + "/rollback"), &json!({ "version": version })).await?;
            format.print(&agent, || standing(&agent))?;
        }
        Action::Retire { handle } => {
            let agent: Agent = api.delete(&path(&handle)).await?;
            format.print(&agent, || format!("Retired @{}\n", line(&agent.handle)))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(api: &Api, format: Format) -> Result<()> {
    let agents: Vec<Agent> = api.list("/v1/agents", &[], None).await?;
    table::print(&agents, format.json, "No agents.", ["HANDLE", "VERSION", "SEEN BY", "DESCRIPTION"], |agent| {
        let handle = format!("@{}", agent.handle);
        [Cell::new(handle), Cell::number(agent.version), Cell::new(&agent.visibility), Cell::prose(&agent.description)]
    })
}

fn versions(versions: &[AgentVersion], format: Format) -> Result<()> {
    table::print(versions, format.json, "No versions.", ["VERSION", "", "PUSHED", "BY", "DESCRIPTION"], |it| {
        let mark = Cell::new(if it.is_current { "current" } else { "" });
        [
            Cell::number(it.version),
            mark,
            Cell::time(it.created_at),
            Cell::new(&it.pushed_by),
            Cell::prose(&it.definition.description),
        ]
    })
}

async fn validate(api: Option<&Api>, files: &[PathBuf], format: Format) -> Result<ExitCode> {
    let mut checked = Vec::new();
    for file in files {
        checked.push(check(api, file, &read(file)?).await?);
    }
    let valid = files.iter().zip(&checked).filter(|(_, validation)| validation.errors.is_empty());
    format.print(&checked, || valid.map(|(file, _)| format!("{} is valid\n", line(file.display()))).collect())?;
    Ok(if checked.iter().all(|validation| validation.errors.is_empty()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn push(api: &Api, files: &[PathBuf], visibility: Option<String>, format: Format) -> Result<ExitCode> {
    let (sources, mut faults) = (files.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?, 0);
    for (file, source) in files.iter().zip(&sources) {
        faults += check(Some(api), file, source).await?.errors.len();
    }
    if faults > 0 {
        return Ok(ExitCode::FAILURE);
    }
    let mut pushed = Vec::<Agent>::new();
    for source in sources {
        pushed.push(api.post("/v1/agents", &PushAgent { source, visibility: visibility.clone() }).await?);
    }
    format.print(&pushed, || pushed.iter().map(standing).collect())?;
    Ok(ExitCode::SUCCESS)
}

/// Tells of each finding as compilers do, so that an editor can jump to it.
async fn check(api: Option<&Api>, file: &Path, source: &str) -> Result<Validation> {
    let validation = match (AgentFile::read(source), api) {
        (Err(errors), _) => Validation { definition: None, errors, warnings: Vec::new() },
        (Ok(_), Some(api)) => api.post("/v1/agent-checks", &ValidateAgent { source: source.into() }).await?,
        (Ok(read), None) => Validation { definition: Some(read.definition), errors: Vec::new(), warnings: Vec::new() },
    };
    for (kind, findings) in
        [(paint(BAD, "error"), &validation.errors), (paint(WAITING, "warning"), &validation.warnings)]
    {
        for found in findings {
            screen::tell(&format!(
                "{}:{}: {kind}: {}\n  fix: {}\n",
                line(file.display()),
                found.line,
                line(&found.fault),
                line(&found.fix)
            ));
        }
    }
    Ok(validation)
}

fn read(file: &Path) -> Result<String> {
    text_file::read(file, 16 * MAX_AGENT_BYTES)
}

fn standing(agent: &Agent) -> String {
    format!("@{} is at version {}, seen by {}\n", line(&agent.handle), agent.version, line(&agent.visibility))
}
