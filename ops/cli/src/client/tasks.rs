//! `chancery tasks`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use schemas::{
    SessionId, TaskId,
    task::{Task, TaskStatus},
};

use super::{
    Format,
    api::Api,
    describe,
    need::Need,
    one_of, or_list,
    prompt::exit_code,
    screen,
    table::{self, Cell},
};

const STATUSES: &[&str] =
    &["queued", "running", "awaiting_approval", "needs_review", "completed", "failed", "cancelled"];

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
    /// List tasks, newest first
    List(Filter),
    /// Show a task and its answer
    Show {
        id: TaskId,
        /// Wait until it ends or needs a person, and exit as `run` does
        #[arg(long)]
        wait: bool,
    },
    /// Cancel a task
    Cancel { id: TaskId },
}

#[derive(Default, PartialEq, clap::Args)]
struct Filter {
    /// Only tasks with this status
    #[arg(long, value_parser = one_of::<TaskStatus>(STATUSES))]
    status: Option<TaskStatus>,
    /// Only this session's tasks
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<ExitCode> {
    let json = args.format.json;
    match or_list(args.action, args.filter, Action::List)? {
        Action::List(filter) => list(api, filter, json).await?,
        Action::Show { id, wait: false } => show(api, &api.get(&format!("/v1/tasks/{id}")).await?, json).await?,
        Action::Show { id, wait: true } => {
            let task = at_rest(api, &id).await?;
            show(api, &task, json).await?;
            return Ok(exit_code(task.status));
        }
        Action::Cancel { id } => {
            let mut task = api.cancel(&id).await?;
            while !task.status.has_ended() {
                task = next_look(api, &task).await?;
            }
            ensure!(task.status == TaskStatus::Cancelled, "task {id} had already {}", task.status);
            args.format.print(&task, || format!("Cancelled {id}\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(api: &Api, filter: Filter, json: bool) -> Result<()> {
    let query = [
        ("status", filter.status.map(|status| status.to_string())),
        ("session_id", filter.session.map(|session| session.to_string())),
    ];
    let tasks: Vec<Task> = api.list("/v1/tasks", &query, filter.limit).await?;
    table::print(&tasks, json, "No tasks.", ["ID", "STATUS", "CREATED", "TOKENS", "RESULT"], |task| {
        let result = task.output.as_deref().or(task.error.as_ref().map(|error| error.detail.as_str()));
        [
            Cell::new(&task.id),
            Cell::styled(describe::task_style(task.status), task.status),
            Cell::time(task.created_at),
            Cell::new(task.usage.tokens()),
            Cell::prose(result.unwrap_or_default()),
        ]
    })
}

async fn show(api: &Api, task: &Task, json: bool) -> Result<()> {
    Format { json }.print(task, || describe::task(task))?;
    if !json && task.status.needs_person() {
        for need in Need::open_in(api, &task.session_id).await? {
            screen::tell(&need.instructions(&api.program));
        }
    }
    Ok(())
}

/// Just after a decision a task still reads as waiting, so it is at rest only if a question is really open.
async fn at_rest(api: &Api, id: &TaskId) -> Result<Task> {
    let mut task: Task = api.get(&format!("/v1/tasks/{id}")).await?;
    while !task.status.has_ended() {
        if task.status != TaskStatus::Running && !Need::open_in(api, &task.session_id).await?.is_empty() {
            break;
        }
        task = next_look(api, &task).await?;
    }
    Ok(task)
}

async fn next_look(api: &Api, task: &Task) -> Result<Task> {
    if task.status.needs_person() {
        // The gateway does not wait on such a task.
        tokio::time::sleep(super::api::RETRY_PAUSE).await;
    }
    api.get(&format!("/v1/tasks/{}?wait=5", task.id)).await
}
