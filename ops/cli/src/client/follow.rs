//! Sees a task through: shows it, brings its questions to a person, and cancels it on Ctrl-C.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use schemas::{
    event::{Event, SessionState},
    task::{NewTask, Task, TaskStatus},
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::timeout,
};

use super::{
    api::Api,
    events::{Events, Update},
    keyboard::Keyboard,
    need::Need,
    progress::{Delay, Output, Progress},
    screen,
};

/// After this much silence the task is read directly, so that nothing rests on the stream alone.
const QUIET: Duration = Duration::from_secs(1);
/// How long Ctrl-C waits to learn the id of a task that is being sent, in order to cancel it.
const SUBMIT_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Follower<'a> {
    pub api: &'a Api,
    /// Without one, a task that needs a person is left waiting.
    pub keyboard: Option<&'a Keyboard>,
    pub output: Output,
}

impl Follower<'_> {
    /// Sends a task and follows it. `last_event_id` is where its session's log stood before.
    pub(super) async fn submit(&self, new: &NewTask, last_event_id: u64) -> Result<Task> {
        let mut interrupts = signal(SignalKind::interrupt())?;
        // Listening first catches the opening words of the reply.
        let events = new.session_id.as_ref().map(|session| Events::follow(self.api, session, last_event_id));
        let mut sending = pin!(self.api.submit(new));
        let task = tokio::select! {
            task = &mut sending => task?,
            _ = interrupts.recv() => {
                let sent = timeout(SUBMIT_GRACE, sending).await.ok();
                let task = sent.context("interrupted before Chancery replied; `chancery tasks` shows what it took")??;
                self.api.cancel(&task.id).await?
            }
        };
        let events = events.unwrap_or_else(|| Events::follow(self.api, &task.session_id, 0));
        self.follow(task, events, interrupts).await
    }

    /// Follows a task that is already under way.
    pub(super) async fn resume(&self, task: Task, last_event_id: u64) -> Result<Task> {
        let events = Events::follow(self.api, &task.session_id, last_event_id);
        self.follow(task, events, signal(SignalKind::interrupt())?).await
    }

    /// Returns the task as last seen: ended, or left waiting for a person.
    async fn follow(&self, task: Task, events: Events, mut interrupts: Signal) -> Result<Task> {
        let (id, progress) = (task.id.clone(), Progress::new(task.id.clone(), self.output));
        let mut watch = Watch { follower: self, task, events, progress, cancelled: false };
        let watched = tokio::select! {
            watched = watch.run() => watched,
            _ = interrupts.recv() => tokio::select! {
                watched = watch.cancel() => watched,
                _ = interrupts.recv() => Err(anyhow::anyhow!("interrupted again")),
            },
        };
        watch.progress.end_line()?;
        watched.with_context(|| format!("stopped following the task (see `{} tasks show {id}`)", self.api.program))?;
        Ok(watch.task)
    }
}

struct Watch<'a> {
    follower: &'a Follower<'a>,
    task: Task,
    events: Events,
    progress: Progress,
    cancelled: bool,
}

impl Watch<'_> {
    async fn run(&mut self) -> Result<()> {
        let mut leave = self.task.status.needs_person() && self.attend().await?;
        while !leave {
            leave = match timeout(QUIET, self.events.next()).await {
                Ok(update) => self.take(update?).await?,
                Err(_) => self.look().await?,
            };
        }
        if self.task.status.has_ended() {
            self.progress.conclude(&self.task)?;
        }
        Ok(())
    }

    async fn cancel(&mut self) -> Result<()> {
        self.cancelled = true;
        if self.follower.keyboard.is_some() {
            // The terminal has echoed `^C`.
            self.progress.break_line();
        }
        self.follower.api.cancel(&self.task.id).await?;
        self.run().await
    }

    /// Like `look` and `attend`, returns whether following is over.
    async fn take(&mut self, update: Update) -> Result<bool> {
        self.progress.show(&update)?;
        let Update::Stored(event) = update else { return Ok(false) };
        match *event {
            Event::TaskEnded { task } if task.id == self.task.id => {
                self.task = task;
                Ok(true)
            }
            Event::Moved(moved) if moved.task_id == self.task.id => {
                self.progress.end_line()?;
                screen::note(screen::DIM, format_args!("The conversation has moved to session {}.", moved.to));
                Ok(false)
            }
            Event::StateChanged { state: SessionState::ApprovalWait } => {
                self.refresh("?wait=1").await?;
                self.attend().await
            }
            _ => Ok(false),
        }
    }

    async fn look(&mut self) -> Result<bool> {
        // An end that is seen twice, with only silence between, is one that the stream will not bring.
        if self.task.status.has_ended() {
            return Ok(true);
        }
        self.refresh("").await?;
        self.progress.delayed(match self.task.status {
            _ if self.cancelled => Delay::Cancelling,
            TaskStatus::Queued => Delay::Queued,
            _ => Delay::Working,
        });
        self.attend().await
    }

    async fn refresh(&mut self, query: &str) -> Result<()> {
        let path = format!("/v1/tasks/{}{query}", self.task.id);
        let mut reading = pin!(self.follower.api.get(&path));
        self.task = loop {
            match timeout(2 * QUIET, &mut reading).await {
                Ok(task) => break task?,
                Err(_) => self.progress.delayed(Delay::Reconnecting),
            }
        };
        Ok(())
    }

    /// Deals with all of the session's questions, since a queued task waits for an earlier task's too.
    async fn attend(&mut self) -> Result<bool> {
        if self.cancelled || !(self.task.status.needs_person() || self.task.status == TaskStatus::Queued) {
            return Ok(false);
        }
        let Follower { api, keyboard, .. } = *self.follower;
        let needs = Need::open_in(api, &self.task.session_id).await?;
        for (index, need) in needs.iter().enumerate() {
            self.progress.end_line()?;
            let answered = match keyboard {
                Some(keyboard) => need.ask(api, keyboard).await?,
                None => false,
            };
            if !answered {
                screen::tell(&needs[index..].iter().map(|need| need.instructions(&api.program)).collect::<String>());
                screen::tell(&format!("Then read the answer:\n  {} tasks show {} --wait\n", api.program, self.task.id));
                return Ok(true);
            }
        }
        Ok(false)
    }
}
