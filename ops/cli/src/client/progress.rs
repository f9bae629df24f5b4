//! Shows one task as it runs: the answer on standard output, the rest on standard error.

use std::{
    io::{self, IsTerminal},
    time::Instant,
};

use schemas::{
    MessageId, TaskId, Timestamp,
    delegation::{ChildChanged, ChildState},
    event::Event,
    message::{Message, Part},
    task::{Task, TaskStatus},
    text::escape_controls,
};

use super::{
    describe,
    events::Update,
    live::{Edit, LiveText},
    screen::{self, BAD, DIM, WAITING, line, relative},
};

/// What standard output gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Output {
    /// Every reply, as it is written.
    Live,
    /// The final answer. A pipe cannot take back a reply that turns out to be interrupted or to lead to a call.
    Answer,
    Nothing,
}

impl Output {
    pub(super) fn for_stdout() -> Self {
        if io::stdout().is_terminal() { Self::Live } else { Self::Answer }
    }
}

/// Why nothing new is being shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delay {
    Working,
    Queued,
    Cancelling,
    Reconnecting,
}

pub(super) struct Progress {
    task_id: TaskId,
    output: Output,
    live: LiveText,
    /// The cursor is in the middle of a line of the reply.
    mid_line: bool,
    last_reply: Option<String>,
    started: Instant,
    /// The width of the status line that is on the screen, or 0.
    status_width: usize,
    last_delay: Option<Delay>,
}

impl Progress {
    pub(super) fn new(task_id: TaskId, output: Output) -> Self {
        Self {
            task_id,
            output,
            live: LiveText::default(),
            mid_line: false,
            last_reply: None,
            started: Instant::now(),
            status_width: 0,
            last_delay: None,
        }
    }

    pub(super) fn show(&mut self, update: &Update) -> io::Result<()> {
        match update {
            Update::Delta(delta) if delta.task_id == self.task_id && self.output == Output::Live => {
                let edit = self.live.delta(delta);
                self.apply(edit)?;
            }
            Update::Reset(reset) if reset.task_id == self.task_id => self.live.reset(),
            Update::Stored(event) => self.event(event)?,
            Update::Delta(_) | Update::Reset(_) => {}
        }
        Ok(())
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        match event {
            Event::ModelReplied { task_id, message_id, message, .. } if *task_id == self.task_id => {
                self.reply(message_id, message)?;
            }
            Event::CallFinished { task_id, tool, output, .. } if *task_id == self.task_id => {
                self.end_line()?;
                screen::tell(&describe::result(tool, output));
            }
            Event::CallEdited { task_id, arguments, edited_by, .. } if *task_id == self.task_id => {
                self.end_line()?;
                screen::tell(&describe::call(&format!("edited by {edited_by}:"), arguments));
            }
            Event::ChildChanged(ChildChanged {
                task_id, child_id, state: ChildState::Ended { status, .. }, ..
            }) if *task_id == self.task_id => {
                self.end_line()?;
                screen::note(DIM, format_args!("  Subagent {child_id}: {status}"));
            }
            Event::ModelDeferred { task_id, until } if *task_id == self.task_id => {
                self.end_line()?;
                let when = relative(*until, Timestamp::now());
                screen::note(WAITING, format_args!("The model's provider asked for a pause. Trying again {when}."));
            }
            Event::Recalled(given) if given.task_id == self.task_id && given.is_missing => {
                self.end_line()?;
                screen::note(WAITING, "Memory is not answering, so the task goes on without it.");
            }
            Event::CompactionStarted { task_id, .. } if *task_id == self.task_id => {
                self.end_line()?;
                screen::note(DIM, "Summarising earlier messages to make room.");
            }
            _ => {}
        }
        Ok(())
    }

    fn reply(&mut self, id: &MessageId, message: &Message) -> io::Result<()> {
        self.clear_status();
        let text = message.text();
        let calls = message.parts.iter().filter_map(|part| match part {
            Part::ToolCall { tool, arguments, .. } => Some(describe::call(tool, arguments)),
            _ => None,
        });
        let calls: String = calls.collect();
        if self.output == Output::Live {
            let edit = self.live.finish(Some(id.clone()), &text);
            self.apply(edit)?;
            self.end_line()?;
        } else if !calls.is_empty() && !text.trim().is_empty() {
            screen::note(DIM, escape_controls(text.trim()));
        }
        screen::tell(&calls);
        self.last_reply = Some(text);
        Ok(())
    }

    /// Shows how the task ended, and whatever the stream did not bring of its answer.
    pub(super) fn conclude(&mut self, task: &Task) -> io::Result<()> {
        self.clear_status();
        match (self.output, task.output.as_deref()) {
            (Output::Live, Some(answer)) if self.last_reply.as_deref().map(str::trim) != Some(answer.trim()) => {
                let edit = self.live.finish(None, answer);
                self.apply(edit)?;
            }
            (Output::Answer, Some(answer)) => screen::print(&format!("{}\n", escape_controls(answer.trim_end())))?,
            _ => {}
        }
        self.end_line()?;
        match (task.status, &task.error) {
            (TaskStatus::Cancelled, _) => screen::note(WAITING, "Cancelled."),
            (_, Some(error)) => screen::note(BAD, format_args!("The task failed: {} ({})", line(error), error.code)),
            _ => {}
        }
        Ok(())
    }

    /// A terminal gets a status line that the next output replaces. A log gets one line for each unusual delay.
    pub(super) fn delayed(&mut self, delay: Delay) {
        let words = match delay {
            Delay::Working => "Working",
            Delay::Queued => "Waiting its turn",
            Delay::Cancelling => "Cancelling",
            Delay::Reconnecting => "Chancery is not answering; trying again",
        };
        if !io::stderr().is_terminal() {
            if self.last_delay.replace(delay) != Some(delay) && delay != Delay::Working {
                screen::note(DIM, words);
            }
        } else if !self.mid_line {
            self.clear_status();
            let status = format!("{words} ({}s)", self.started.elapsed().as_secs());
            self.status_width = status.len();
            screen::tell(&screen::paint(DIM, status));
        }
    }

    fn clear_status(&mut self) {
        if self.status_width > 0 {
            screen::tell(&format!("\r{}\r", " ".repeat(std::mem::take(&mut self.status_width))));
        }
    }

    /// Makes room for a line of someone else's.
    pub(super) fn end_line(&mut self) -> io::Result<()> {
        self.clear_status();
        if std::mem::take(&mut self.mid_line) { screen::print("\n") } else { Ok(()) }
    }

    /// Starts a new line, wherever the cursor is.
    pub(super) fn break_line(&mut self) {
        (self.mid_line, self.status_width) = (false, 0);
        screen::tell("\n");
    }

    fn apply(&mut self, edit: Option<Edit>) -> io::Result<()> {
        let text = match edit {
            None => return Ok(()),
            Some(Edit::Append(text)) => text,
            Some(Edit::Restart(text)) => {
                self.end_line()?;
                screen::note(WAITING, "That reply was interrupted. It starts again:");
                text
            }
        };
        self.clear_status();
        self.mid_line = !text.is_empty();
        screen::print(&escape_controls(&text))
    }
}
