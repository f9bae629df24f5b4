//! `chancery chat`: a conversation, one task for each line.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rustyline::{DefaultEditor, error::ReadlineError};
use schemas::{
    ArtifactId, Audience, SessionId,
    artifact::MAX_ATTACHMENTS,
    fork::{NewFork, NewRetry},
    identity::Principal,
    message::{Message, Part, Role},
    session::SessionSummary,
    task::{NewTask, Task},
    text::escape_controls,
};
use tokio::{signal::ctrl_c, sync::Mutex, task::spawn_blocking};

use super::{
    api::Api,
    artifacts, describe,
    follow::Follower,
    forks::{self, ExportFormat},
    keyboard::Keyboard,
    progress::Output,
    prompt::exit_code,
    screen::{self, BAD, BOLD, DIM, line},
    sessions,
    setting::Setting,
};

/// How many prompts, with what followed them, a resumed chat shows.
const RECENT_PROMPTS: usize = 3;
/// How far back `--continue` looks.
const SEARCHED: usize = 500;
const HELP: &str = "\
/attach FILE    send a file with the next prompt
/retry [MODEL]  answer the last prompt again
/fork [N]       go on in a copy of this session, or of its first N messages
/export FILE    save the conversation as Markdown, or as JSON to a *.json
/new            start another session
/session        show this session's id
/exit           leave, as Ctrl-D does
End a line with \\ to go on to another. Ctrl-C cancels the running task.";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Resume this session
    #[arg(long, short, value_name = "ID")]
    session: Option<SessionId>,
    /// Resume the private session of yours that was used last
    #[arg(long = "continue", short = 'c', conflicts_with = "session")]
    latest: bool,
    /// Send this file with the first prompt. Repeat it for more
    #[arg(long, short, value_name = "FILE")]
    attach: Vec<PathBuf>,
    #[command(flatten)]
    setting: Setting,
}

pub(super) async fn run(args: Args, api: &Api) -> Result<ExitCode> {
    // Asked even for a new chat, so that a wrong address or key shows before anyone has typed.
    let own = Audience::private(&api.get::<Principal>("/v1/me").await?.actor);
    // An admin's list has everyone's.
    let is_own = |session: &SessionSummary| session.home.visibility.clone().unwrap_or_default() == own;
    let latest = async || {
        anyhow::Ok(api.list::<SessionSummary>("/v1/sessions", &[], Some(SEARCHED)).await?.into_iter().find(is_own))
    };
    let session = match args.session {
        None if args.latest => {
            Some(latest().await?.context("there is no session to continue; run `chancery chat`")?.id)
        }
        session => session,
    };
    let keyboard = Keyboard::on_stdin();
    let follower = Follower { api, keyboard: keyboard.as_ref(), output: Output::for_stdout() };
    let attachments = artifacts::upload_all(api, &args.attach, args.setting.label.as_deref()).await?;
    let mut chat = Chat {
        follower,
        session,
        setting: args.setting,
        attachments,
        editor: Arc::new(Mutex::new(DefaultEditor::new()?)),
    };
    if io::stdin().is_terminal() {
        screen::note(DIM, "Chancery. /help lists the commands, and Ctrl-D leaves.");
    }
    let code = chat.converse().await;
    if let Some(session) = &chat.session {
        screen::note(DIM, format_args!("To resume: {} chat --session {session}", api.program));
    }
    code
}

struct Chat<'a> {
    follower: Follower<'a>,
    /// None until the first prompt of a new one.
    session: Option<SessionId>,
    setting: Setting,
    /// For the next prompt.
    attachments: Vec<ArtifactId>,
    /// Shared with the thread that waits for a line.
    editor: Arc<Mutex<DefaultEditor>>,
}

impl Chat<'_> {
    async fn converse(&mut self) -> Result<ExitCode> {
        if let Some(session) = self.session.clone()
            && let Some(waiting) = self.resume(&session).await.inspect_err(|_| self.session = None)?
        {
            return Ok(exit_code(waiting.status));
        }
        let scripted = !io::stdin().is_terminal();
        while let Some(typed) = self.read().await? {
            let text = typed.trim();
            let (word, rest) =
                text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()));
            let task = match (word, rest) {
                ("", _) => continue,
                ("/exit" | "/quit", "") => break,
                ("/retry", model) => self.retry(model).await.map(Some),
                ("/attach", file) => self.attach(file).await.map(|()| None),
                ("/fork", at) => self.fork(at).await.map(|()| None),
                ("/export", file) => self.export(file).await.map(|()| None),
                _ if is_command(text) => {
                    self.obey(word);
                    continue;
                }
                _ => self.send(typed).await.map(Some),
            };
            match task {
                Ok(Some(task)) if !task.status.has_ended() || (scripted && task.output.is_none()) => {
                    return Ok(exit_code(task.status));
                }
                Ok(_) => {}
                Err(error) => report(error, scripted)?,
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn obey(&mut self, command: &str) {
        match (command, &self.session) {
            ("/help", _) => screen::note(DIM, HELP),
            ("/new", _) => {
                self.session = None;
                screen::note(DIM, "The next prompt starts a new session.");
            }
            ("/session", Some(session)) => screen::note(DIM, session),
            ("/session", None) => screen::note(DIM, "The first prompt starts the session."),
            _ => screen::note(BAD, format_args!("There is no {command}. Try /help.")),
        }
    }

    fn begun(&self) -> Result<&SessionId> {
        self.session.as_ref().context("there is no session yet; send a prompt first")
    }

    async fn retry(&mut self, model: &str) -> Result<Task> {
        let retry = NewRetry { task_id: None, model: (!model.is_empty()).then(|| model.into()) };
        let task = forks::retry(&self.follower, self.begun()?, &retry).await?;
        self.session = Some(task.session_id.clone());
        Ok(task)
    }

    async fn fork(&mut self, at: &str) -> Result<()> {
        let at = (!at.is_empty()).then(|| at.parse()).transpose().ok();
        let at = at.context("give a message's number, as `chancery sessions show` has it, or none")?;
        let fork = forks::fork(self.follower.api, self.begun()?, &NewFork { at, visibility: None }).await?;
        screen::note(DIM, format_args!("Now in {}, a fork of {}.", fork.id, self.begun()?));
        self.session = Some(fork.id);
        Ok(())
    }

    async fn export(&self, typed: &str) -> Result<()> {
        ensure!(!typed.is_empty(), "name a file, as in `/export chat.md`");
        let file = artifacts::typed_path(typed);
        forks::export(self.follower.api, self.begun()?, ExportFormat::of(Some(&file)), Some(&file)).await?;
        screen::note(DIM, format_args!("Saved {}.", line(file.display())));
        Ok(())
    }

    /// Shows the recent history and sees unfinished tasks through. Returns one that was left waiting.
    async fn resume(&mut self, session: &SessionId) -> Result<Option<Task>> {
        let api = self.follower.api;
        let mut transcript = sessions::transcript(api, session).await?;
        while let Some(successor) = &transcript.session.moved_to {
            transcript = sessions::transcript(api, successor).await?;
        }
        let session = &transcript.session.id;
        self.session = Some(session.clone());
        let (earlier, recent) = split_recent(&transcript.messages);
        screen::note(BOLD, format_args!("Resuming: {}", line(&transcript.session.title)));
        if !earlier.is_empty() {
            screen::note(DIM, format_args!("Earlier messages: {} sessions show {session}", api.program));
        }
        screen::tell(&describe::conversation(recent));
        for prompt in transcript.messages.iter().filter(|message| message.role == Role::User) {
            if let Some(Part::Text { text, .. }) = prompt.parts.first() {
                self.editor.lock().await.add_history_entry(escape_controls(text))?;
            }
        }

        let tasks: Vec<Task> = api.list("/v1/tasks", &[("session_id", Some(session.to_string()))], None).await?;
        for task in tasks.into_iter().rev().filter(|task| !task.status.has_ended()) {
            let task = self.follower.resume(task, transcript.last_event_id).await?;
            if !task.status.has_ended() {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    async fn attach(&mut self, typed: &str) -> Result<()> {
        ensure!(!typed.trim().is_empty(), "name a file, as in `/attach notes.md`");
        ensure!(self.attachments.len() < MAX_ATTACHMENTS, "a prompt takes at most {MAX_ATTACHMENTS} attachments");
        let file = artifacts::typed_path(typed);
        let artifact = tokio::select! {
            artifact = artifacts::upload(self.follower.api, &file, self.setting.label.as_deref()) => artifact?,
            _ = ctrl_c() => anyhow::bail!("interrupted; the file was not attached"),
        };
        screen::note(DIM, format_args!("{} goes with the next prompt.", line(&artifact.name)));
        self.attachments.push(artifact.id);
        Ok(())
    }

    async fn send(&mut self, prompt: String) -> Result<Task> {
        let last_event_id = match &self.session {
            None => 0,
            Some(session) => tokio::select! {
                transcript = sessions::transcript(self.follower.api, session) => transcript?.last_event_id,
                _ = ctrl_c() => anyhow::bail!("interrupted; the prompt was not sent"),
            },
        };
        // They go even if the task is refused, since one of them may be the cause.
        let attachments = std::mem::take(&mut self.attachments);
        let new = NewTask { prompt, session_id: self.session.clone(), attachments, ..self.setting.task() };
        let task = self.follower.submit(&new, last_event_id).await?;
        self.session = Some(task.session_id.clone());
        Ok(task)
    }

    /// The next prompt, or `None` when the person leaves.
    async fn read(&mut self) -> Result<Option<String>> {
        if self.follower.keyboard.is_some() {
            screen::tell("\n");
        }
        let mut editor = self.editor.clone().lock_owned().await;
        tokio::select! {
            typed = spawn_blocking(move || edit(&mut editor)) => typed?.context("cannot read the prompt"),
            // The editor reads Ctrl-C as a key, so the signal comes only when the input is a pipe or a plain terminal.
            _ = ctrl_c() => Ok(None),
        }
    }
}

/// A script stops at an error, and a person reads it and goes on.
fn report(error: anyhow::Error, scripted: bool) -> Result<()> {
    if scripted {
        return Err(error);
    }
    screen::note(BAD, format_args!("error: {}", line(format_args!("{error:#}"))));
    Ok(())
}

fn edit(editor: &mut DefaultEditor) -> rustyline::Result<Option<String>> {
    let mut prompt = String::new();
    loop {
        let mark = match (io::stdin().is_terminal() && io::stdout().is_terminal(), prompt.is_empty()) {
            (false, _) => "",
            (true, true) => "> ",
            (true, false) => "… ",
        };
        match editor.readline(mark) {
            Ok(typed) => match typed.strip_suffix('\\') {
                Some(start) => prompt.extend([start, "\n"]),
                None => {
                    prompt += &typed;
                    editor.add_history_entry(&prompt)?;
                    return Ok(Some(prompt));
                }
            },
            Err(ReadlineError::Interrupted) => {
                prompt.clear();
                screen::note(DIM, "Ctrl-D leaves.");
            }
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error),
        }
    }
}

/// A slash and one word. A prompt may well start with a path.
fn is_command(text: &str) -> bool {
    text.strip_prefix('/').is_some_and(|word| word.chars().all(|character| character.is_ascii_alphabetic()))
}

fn split_recent(messages: &[Message]) -> (&[Message], &[Message]) {
    let prompts = messages.iter().enumerate().filter(|(_, message)| message.role == Role::User);
    messages.split_at(prompts.rev().nth(RECENT_PROMPTS - 1).map_or(0, |(index, _)| index))
}
