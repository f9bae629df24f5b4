//! `chancery schedules`.

mod terms;

use std::process::ExitCode;

use anyhow::Result;
use reqwest::Method;
use schemas::{
    RunId, ScheduleId,
    permissions::Grant,
    schedules::{
        PreviewSchedule, Run, RunStatus, Schedule, ScheduleFields, SchedulePreview, ScheduleSecrets, ScheduleStatus,
        Timing, Trigger,
    },
    text::escape_controls,
};
use serde_json::json;

use self::terms::Terms;
use super::{
    Format,
    api::{Api, RETRY_PAUSE},
    describe::{field, moment},
    screen::{BAD, BOLD, GOOD, PLAIN, WAITING, line, paint},
    table::{self, Cell},
};
use crate::secret_command::read_hidden;

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List schedules, newest first
    List,
    /// Have a prompt run by the clock or on a trigger
    Add {
        /// What each run is to do
        prompt: String,
        #[command(flatten)]
        terms: Terms,
    },
    /// Change what is given, and keep the rest
    Edit {
        id: ScheduleId,
        /// What each run is to do
        #[arg(long)]
        prompt: Option<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Say when a phrase or a cron expression would fire
    Preview {
        when: String,
        /// [default: this machine's]
        #[arg(long, value_name = "ZONE")]
        timezone: Option<String>,
    },
    /// Show one, with its grants
    Show { id: ScheduleId },
    /// Stop it firing. A run that is under way goes on
    Pause { id: ScheduleId },
    /// Have it fire again, from now on
    Resume { id: ScheduleId },
    /// Remove it, with its grants and secrets
    Remove { id: ScheduleId },
    /// Run it now
    Run {
        id: ScheduleId,
        /// Wait until it ends or needs a person
        #[arg(long)]
        wait: bool,
    },
    /// List its latest runs
    Runs { id: ScheduleId },
    /// Show a run's result, and where it was delivered
    Result { run: RunId },
    /// Have a failed run go on, without repeating what it has done
    Retry {
        run: RunId,
        /// Wait until it ends or needs a person
        #[arg(long)]
        wait: bool,
    },
    /// Let its runs call a tool unasked, until `chancery grants revoke`
    Grant { id: ScheduleId, tool: String },
    /// Print the secrets that sign its webhooks, or store one of your own
    Secrets {
        id: ScheduleId,
        /// Typed unseen, or read from standard input
        #[arg(long, value_parser = ["trigger", "delivery"])]
        set: Option<String>,
    },
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<ExitCode> {
    let path = |id: &ScheduleId, rest: &str| format!("/v1/schedules/{id}{rest}");
    let nothing = &json!({});
    let shown = async |schedule: Schedule| {
        let text = if format.json { String::new() } else { describe(&schedule, api).await? };
        format.print(&schedule, || text)
    };
    match action.unwrap_or(Action::List) {
        Action::List => list(&api.list("/v1/schedules", &[], None).await?, format)?,
        Action::Add { prompt, terms } => {
            let fields = terms.fields(api).await?;
            let fields =
                ScheduleFields { prompt: Some(prompt), timezone: fields.timezone.or_else(terms::own_zone), ..fields };
            shown(api.post_once("/v1/schedules", &fields).await?).await?;
        }
        Action::Edit { id, prompt, terms } => {
            shown(
                api.send(Method::PATCH, &path(&id, ""), &ScheduleFields { prompt, ..terms.fields(api).await? }).await?,
            )
            .await?;
        }
        Action::Preview { when, timezone } => {
            let preview = terms::preview(
                PreviewSchedule {
                    phrase: Some(when),
                    timezone: timezone.or_else(terms::own_zone),
                    ..PreviewSchedule::default()
                },
                api,
            )
            .await?;
            format.print(&preview, || {
                field("cron", line(preview.cron.as_deref().unwrap_or_default())) + &times(&preview)
            })?;
        }
        Action::Show { id } => shown(api.get(&path(&id, "")).await?).await?,
        Action::Pause { id } => shown(api.post(&path(&id, "/pause"), nothing).await?).await?,
        Action::Resume { id } => shown(api.post(&path(&id, "/resume"), nothing).await?).await?,
        Action::Remove { id } => {
            format.print(&api.delete::<Schedule>(&path(&id, "")).await?, || format!("Removed {id}\n"))?
        }
        Action::Run { id, wait } => {
            return follow(api.post_once(&path(&id, "/runs"), nothing).await?, wait, api, format).await;
        }
        Action::Retry { run, wait } => {
            return follow(api.post(&format!("/v1/runs/{run}/retry"), nothing).await?, wait, api, format).await;
        }
        Action::Result { run } => return follow(api.get(&format!("/v1/runs/{run}")).await?, false, api, format).await,
        Action::Runs { id } => {
            let runs: Vec<Run> = api.list(&path(&id, "/runs"), &[], Some(100)).await?;
            table::print(&runs, format.json, "No runs.", ["ID", "STATUS", "CAUSE", "FIRED", "RESULT"], |run| {
                let result = Cell::prose(run.output.as_deref().or(run.reason.as_deref()).unwrap_or_default());
                [Cell::new(&run.id), status(run.status), Cell::new(run.cause), Cell::time(run.fired_at), result]
            })?;
        }
        Action::Grant { id, tool } => {
            let grant: Grant = api.post(&path(&id, "/grants"), &json!({"tool": tool})).await?;
            format.print(&grant, || {
                format!(
                    "Its runs may call {} unasked. To end that: {} grants revoke {}\n",
                    line(&tool),
                    api.program,
                    grant.id
                )
            })?;
        }
        Action::Secrets { id, set } => {
            let given =
                set.map(|which| read_hidden("The secret: ").map(|secret| json!({which: secret}))).transpose()?;
            let secrets: ScheduleSecrets = api.post(&path(&id, "/secrets"), given.as_ref().unwrap_or(nothing)).await?;
            let shown = |name, secret: &Option<String>| {
                field(name, secret.as_deref().unwrap_or("your own, which is never shown"))
            };
            format.print(&secrets, || shown("trigger", &secrets.trigger) + &shown("delivery", &secrets.delivery))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list(schedules: &[Schedule], format: Format) -> Result<()> {
    table::print(schedules, format.json, "No schedules.", ["ID", "STATUS", "NEXT", "WHEN", "NAME"], |it| {
        let style = if it.trouble.is_some() {
            BAD
        } else if it.status == ScheduleStatus::Active {
            GOOD
        } else {
            PLAIN
        };
        let next = it.next_run_at.map_or_else(|| Cell::new(""), Cell::time);
        [
            Cell::new(&it.id),
            Cell::styled(style, it.status),
            next,
            Cell::prose(&it.timing.to_string()),
            Cell::prose(&it.name),
        ]
    })
}

fn status(status: RunStatus) -> Cell {
    let style = match status {
        RunStatus::Completed => GOOD,
        RunStatus::Failed => BAD,
        RunStatus::Parked => WAITING,
        _ => PLAIN,
    };
    Cell::styled(style, status)
}

fn times(preview: &SchedulePreview) -> String {
    field("means", line(&preview.description))
        + &preview.next.iter().map(|at| field("next", line(at))).collect::<String>()
}

async fn describe(schedule: &Schedule, api: &Api) -> Result<String> {
    let Schedule { id, timing: Timing { cron, timezone, trigger, .. }, .. } = schedule;
    let mut text = format!("{}\n", paint(BOLD, format_args!("Schedule {id}")));
    text += &field("name", line(&schedule.name));
    text.extend((schedule.prompt != schedule.name).then(|| field("prompt", line(&schedule.prompt))));
    text += &field("status", schedule.status);
    text.extend(schedule.trouble.iter().map(|trouble| field("trouble", paint(BAD, line(trouble)))));
    text += &field("when", line(&schedule.timing));
    let preview =
        PreviewSchedule { cron: cron.clone(), timezone: Some(timezone.clone()), ..PreviewSchedule::default() };
    // A key that only reads gets no preview.
    let preview =
        if cron.is_some() && schedule.next_run_at.is_some() { terms::preview(preview, api).await.ok() } else { None };
    text.extend(preview.as_ref().map(times).or_else(|| schedule.next_run_at.map(|at| field("next", moment(at)))));
    if let Some(Trigger::Webhook { .. }) = trigger {
        text += &field("webhook", format_args!("POST /hooks/{id}; its secret: {} schedules secrets {id}", api.program));
    }
    text.extend(schedule.last_looked_at.map(|at| field("looked", moment(at))));
    text.extend(schedule.agent.iter().map(|agent| field("agent", format_args!("@{}", line(agent)))));
    text += &field("runs as", &schedule.creator);
    text.extend(schedule.deliver.iter().map(|to| field("results to", line(to))));
    let grants: Vec<Grant> = api.list(&format!("/v1/schedules/{id}/grants"), &[], None).await?;
    text.extend(grants.iter().map(|grant| field("may call", format_args!("{} ({})", line(&grant.tool), grant.id))));
    Ok(text)
}

async fn follow(mut run: Run, waits: bool, api: &Api, format: Format) -> Result<ExitCode> {
    while waits && !run.status.has_ended() && run.status != RunStatus::Parked {
        tokio::time::sleep(RETRY_PAUSE).await;
        run = api.get(&format!("/v1/runs/{}", run.id)).await?;
    }
    format.print(&run, || {
        let mut text = format!("{}\n{}", paint(BOLD, format_args!("Run {}", run.id)), field("status", run.status));
        text.extend(run.session_id.iter().map(|_| field("task", &run.task_id)));
        text.extend(run.reason.iter().map(|reason| field("reason", line(reason))));
        for delivery in &run.deliveries {
            let cause = delivery.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            text += &field(&delivery.status.to_string(), line(format_args!("{}{cause}", delivery.to)));
        }
        text + &run.output.as_ref().map(|output| format!("\n{}\n", escape_controls(output))).unwrap_or_default()
    })?;
    Ok(if waits && !matches!(run.status, RunStatus::Completed | RunStatus::Quiet) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
