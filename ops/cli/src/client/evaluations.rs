//! `chancery eval`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context as _, Result};
use reqwest::Method;
use schemas::{
    EvaluationId, TaskId,
    evaluations::{Evaluation, EvaluationCase, EvaluationSet, Grade, MAX_SET_BYTES, NewEvaluation},
    text::escape_controls,
};
use serde_json::json;

use super::{
    Format,
    api::{Api, RETRY_PAUSE, step},
    describe::count,
    screen::{self, BAD, BOLD, DIM, GOOD, WAITING, line, paint},
    table::{self, Cell},
    text_file,
};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// @HANDLE, or a skill's name: run its set, and fail unless every case passes
    subject: Option<String>,
    /// Save this file as its set first
    #[arg(long, value_name = "FILE", requires = "subject")]
    set: Option<PathBuf>,
    /// [default: the latest, even if it is only staged]
    #[arg(long, requires = "subject")]
    version: Option<u32>,
    /// A version to compare it with
    #[arg(long, value_name = "VERSION", requires = "subject")]
    baseline: Option<u32>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List evaluations, newest first
    List,
    /// Show how one went, once it has ended
    Show { id: EvaluationId },
    /// Print a set as a file
    Cases { subject: String },
    /// Replace a set with a file of TOML or JSON
    Save { subject: String, file: PathBuf },
    /// Make a case of a past task
    Add {
        subject: String,
        task: TaskId,
        /// [default: the task's id]
        #[arg(long)]
        name: Option<String>,
    },
}

fn set_path(subject: &str) -> String {
    format!("/v1/evaluation-sets/{}", step(subject))
}

pub(super) async fn run(Args { action, subject, set, version, baseline, format }: Args, api: &Api) -> Result<ExitCode> {
    if let Some(subject) = subject {
        if let Some(file) = set {
            save(&subject, &file, api).await?;
        }
        let started: Evaluation =
            api.post_once("/v1/evaluations", &NewEvaluation { subject, version, baseline }).await?;
        screen::note(DIM, format_args!("Running {} as {}", count(started.trials.len() as u64, "trial"), started.id));
        return follow(&started.id, api, format).await;
    }
    match action.unwrap_or(Action::List) {
        Action::List => {
            let all: Vec<Evaluation> = api.list("/v1/evaluations", &[], Some(100)).await?;
            table::print(&all, format.json, "No evaluations.", ["ID", "SUBJECT", "GRADE", "STARTED", "SCORE"], |it| {
                let score = it.scores().first().map(ToString::to_string).unwrap_or_default();
                [
                    Cell::new(&it.id),
                    Cell::new(&it.subject),
                    Cell::new(it.grade),
                    Cell::time(it.created_at),
                    Cell::new(score),
                ]
            })?;
        }
        Action::Show { id } => return follow(&id, api, format).await,
        Action::Cases { subject } => {
            let set: EvaluationSet = api.get(&set_path(&subject)).await?;
            format.print(&set, || escape_controls(&set.to_text()))?;
        }
        Action::Save { subject, file } => {
            let set = save(&subject, &file, api).await?;
            format.print(&set, || format!("{} has {}\n", line(&subject), count(set.cases.len() as u64, "case")))?;
        }
        Action::Add { subject, task, name } => {
            let case: EvaluationCase =
                api.post(&(set_path(&subject) + "/cases"), &json!({"task_id": task, "name": name})).await?;
            format.print(&case, || {
                format!(
                    "Added the case {}, with {}\n",
                    line(&case.name),
                    count(case.results.len() as u64, "recorded result")
                )
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn save(subject: &str, file: &Path, api: &Api) -> Result<EvaluationSet> {
    let text = text_file::read(file, 4 * MAX_SET_BYTES + 4)?;
    api.send(
        Method::PUT,
        &set_path(subject),
        &EvaluationSet::from_text(&text).with_context(|| file.display().to_string())?,
    )
    .await
}

async fn follow(id: &EvaluationId, api: &Api, format: Format) -> Result<ExitCode> {
    loop {
        let evaluation: Evaluation = api.get(&format!("/v1/evaluations/{id}")).await?;
        if evaluation.grade != Grade::Running {
            format.print(&evaluation, || report(&evaluation))?;
            return Ok(if evaluation.grade == Grade::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn report(evaluation: &Evaluation) -> String {
    let mut text = String::new();
    for trial in evaluation.trials.iter().filter(|trial| trial.version == evaluation.version) {
        let grade = paint(if trial.grade == Grade::Passed { GOOD } else { BAD }, trial.grade);
        let shift = evaluation.shift(trial).map(|shift| paint(WAITING, format_args!(" ({shift})"))).unwrap_or_default();
        text += &format!("{grade}  {}{shift}  {}\n", line(&trial.case), paint(DIM, &trial.task_id));
        text.extend(trial.failures.iter().map(|failure| format!("        {}\n", line(failure))));
    }
    text.extend(evaluation.scores().iter().map(|score| format!("{}\n", paint(BOLD, score))));
    text
}
