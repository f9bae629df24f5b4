//! `chancery tasks`.

mod tree;
mod waterfall;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use schemas::{
    SessionId, TaskId, Timestamp,
    task::{Task, TaskStatus},
    timeline::Timeline,
};

use super::{
    Format,
    api::Api,
    describe,
    need::Need,
    one_of,
    prompt::exit_code,
    screen,
    table::{self, Cell},
};

const STATUSES: &[&str] =
    &["queued", "running", "awaiting_approval", "needs_review", "completed", "failed", "cancelled"];

pub(crate) type Args = super::Filtered<Action, Filter>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List tasks, newest first
    List(Filter),
    /// Show a task and its answer
    Show {
        id: TaskId,
        /// Wait until it ends or needs a person, and exit as `run` does
        #[arg(long)]
        wait: bool,
    },
    /// Show a task's steps as a waterfall
    Timeline { id: TaskId },
    /// Show a task's subagents, and what each part of the tree cost
    Tree { id: TaskId },
    /// Cancel a task and its subagents
    Cancel { id: TaskId },
}

#[derive(Default, PartialEq, clap::Args)]
pub(crate) struct Filter {
    /// Only tasks with this status
    #[arg(long, value_parser = one_of::<TaskStatus>(STATUSES))]
    status: Option<TaskStatus>,
    /// Only this session's tasks
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// Only tasks whose prompt has all these words near its start
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Only tasks created at or after a time: 2027-03-01 (UTC), 2027-03-01T09:00+01:00, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = instant)]
    since: Option<Timestamp>,
    /// Only tasks created before a time
    #[arg(long, value_name = "TIME", value_parser = instant)]
    until: Option<Timestamp>,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

fn instant(text: &str) -> Result<Timestamp, &'static str> {
    let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let exact = text.parse::<jiff::Timestamp>();
    let civil = || now.time_zone().to_timestamp(text.parse()?);
    let ago = || Ok::<_, jiff::Error>(now.checked_sub(text.parse::<jiff::Span>()?.abs())?.timestamp());
    let at = exact.or_else(|_| civil()).or_else(|_| ago());
    let at = at.map_err(|_| "expected a date such as 2027-03-01, a time in RFC 3339, or an age such as 2h or 7d")?;
    Ok(Timestamp::from_millis(at.as_millisecond()))
}

pub(super) async fn run(args: Args, api: &Api) -> Result<ExitCode> {
    let (action, format) = args.or_list(Action::List)?;
    let json = format.json;
    match action {
        Action::List(filter) => list(api, filter, json).await?,
        Action::Show { id, wait: false } => show(api, &api.get(&format!("/v1/tasks/{id}")).await?, json).await?,
        Action::Show { id, wait: true } => {
            let task = at_rest(api, &id).await?;
            show(api, &task, json).await?;
            return Ok(exit_code(task.status));
        }
        Action::Timeline { id } => {
            let timeline: Timeline = api.get(&format!("/v1/tasks/{id}/timeline")).await?;
            format.print(&timeline, || waterfall::draw(&timeline))?;
        }
        Action::Tree { id } => tree::print(api, &id, json).await?,
        Action::Cancel { id } => {
            let mut task = api.cancel(&id).await?;
            while !task.status.has_ended() {
                task = next_look(api, &task).await?;
            }
            ensure!(task.status == TaskStatus::Cancelled, "task {id} had already {}", task.status);
            format.print(&task, || format!("Cancelled {id}\n"))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(api: &Api, filter: Filter, json: bool) -> Result<()> {
    let query = [
        ("status", filter.status.map(|status| status.to_string())),
        ("session_id", filter.session.map(|session| session.to_string())),
        ("search", filter.search),
        ("since", filter.since.map(|at| at.to_string())),
        ("until", filter.until.map(|at| at.to_string())),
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
    if !json && !task.children.is_empty() {
        screen::print("\n")?;
        tree::print(api, &task.id, false).await?;
    }
    if !json && task.status.needs_person() {
        for need in Need::open_for(api, task).await? {
            screen::tell(&need.instructions(&api.program));
        }
    }
    Ok(())
}

/// Just after a decision a task still reads as waiting, so it is at rest only if a question is really open.
async fn at_rest(api: &Api, id: &TaskId) -> Result<Task> {
    let mut task: Task = api.get(&format!("/v1/tasks/{id}")).await?;
    while !task.status.has_ended() {
        if task.status != TaskStatus::Running && !Need::open_for(api, &task).await?.is_empty() {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_date_an_instant_or_an_age() {
        for text in ["2027-03-01", "2027-03-01 00:00", "2027-03-01T01:00+01:00"] {
            assert_eq!(instant(text).unwrap().to_string(), "2027-03-01T00:00:00Z");
        }
        let (week, hours) = (instant("7d").unwrap(), instant("2h ago").unwrap());
        assert_eq!(hours.since(week).as_secs() / 3600, 7 * 24 - 2);
        assert!(instant("03/01/2027").is_err());
    }
}
