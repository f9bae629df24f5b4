//! `chancery run`: one prompt, one answer.

use std::{
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use schemas::{
    SessionId,
    task::{MAX_PROMPT_BYTES, NewTask, TaskStatus},
};

use super::{
    api::Api,
    artifacts, describe,
    follow::Follower,
    keyboard::Keyboard,
    progress::Output,
    screen::{self, DIM},
    sessions,
    setting::Setting,
};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 completed, 1 failed, 2 usage, 3 waiting for a person, 4 cancelled.")]
pub(crate) struct Args {
    /// What to do. With `-`, or none and a pipe, it is read from standard input
    prompt: Vec<String>,
    /// Continue this session
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// Give the task this file. Repeat it for more
    #[arg(long, short, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// A model's name, a tier (fast, smart) or auto
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// Have the answer be JSON that matches the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    #[command(flatten)]
    setting: Setting,
    /// Print the task as JSON, in place of the answer
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<ExitCode> {
    if args.prompt.is_empty() && io::stdin().is_terminal() {
        screen::tell("error: give a prompt, as in `chancery run \"List my files\"`, or start `chancery chat`\n");
        return Ok(ExitCode::from(2));
    }
    let (prompt, keyboard) = if args.prompt.is_empty() || args.prompt == ["-"] {
        (read_prompt(io::stdin())?, Keyboard::on_terminal())
    } else {
        (args.prompt.join(" "), Keyboard::on_stdin())
    };
    let last_event_id = match &args.session {
        Some(session) => sessions::transcript(api, session).await?.last_event_id,
        None => 0,
    };
    let output = if args.json { Output::Nothing } else { Output::for_stdout() };
    let follower = Follower { api, keyboard: keyboard.as_ref(), output };
    let output_schema = args.output_schema.as_deref().map(read_schema).transpose()?;
    let attachments = artifacts::upload_all(api, &args.attach, args.setting.label.as_deref()).await?;
    let new = NewTask {
        prompt,
        session_id: args.session,
        attachments,
        model: args.model,
        output_schema,
        ..args.setting.task()
    };
    let task = follower.submit(&new, last_event_id).await?;
    if args.json {
        screen::print_json(&task)?;
    } else if task.status == TaskStatus::Completed && io::stderr().is_terminal() {
        screen::note(DIM, format_args!("{} · session {}", describe::usage(task.usage), task.session_id));
    }
    Ok(exit_code(task.status))
}

fn read_schema(file: &Path) -> Result<serde_json::Value> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| format!("{} is not JSON", file.display()))
}

pub(super) fn exit_code(status: TaskStatus) -> ExitCode {
    ExitCode::from(match status {
        TaskStatus::Completed => 0,
        TaskStatus::Failed => 1,
        TaskStatus::Queued | TaskStatus::Running | TaskStatus::AwaitingApproval | TaskStatus::NeedsReview => 3,
        TaskStatus::Cancelled => 4,
    })
}

fn read_prompt(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes).context("cannot read standard input")?;
    ensure!(bytes.len() <= MAX_PROMPT_BYTES, "the prompt on standard input is over the limit of 4 MiB");
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("the prompt on standard input is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_file_reads_the_same_however_it_was_saved() {
        for saved in ["one\ntwo", "one\ntwo\n", "\u{feff}one\r\ntwo\r\n\r\n"] {
            assert_eq!(read_prompt(saved.as_bytes()).unwrap(), "one\ntwo");
        }
        for saved in [&b"caf\xe9"[..], b"\xff\xfeh\0i\0", b"h\0i\0"] {
            assert!(read_prompt(saved).unwrap_err().to_string().contains("not UTF-8"));
        }
    }

    #[test]
    fn endless_input_is_refused() {
        assert!(read_prompt(io::repeat(b'x')).unwrap_err().to_string().contains("4 MiB"));
    }
}
