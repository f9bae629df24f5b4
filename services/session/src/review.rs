//! Holding back the work that a restored copy had in hand, since the original may have gone on to do it.
//!
//! Each such task gets a letter, and no driver acts for it until a person has replayed that.

use std::sync::Arc;

use bus::Delivery;
use kit::{restores::Restore, sql::Database};
use schemas::{
    Code, LetterId, OrgId, Problem, TaskId, Timestamp,
    letters::{DeadLetter, LetterStatus},
    task::{Task, TaskStatus},
};

use crate::{
    Sessions,
    letters::{self, Remedy},
    persist,
    store::{self, Snapshot},
    turn::{Input, Session},
};

const SOURCE: &str = "restore";
const CAUSE: &str = "this installation was restored from a copy, and the original may have gone on with this task";

/// For a restored store, before `session` starts on it. These sessions had been woken, though their rows still wait.
pub async fn note_woken(database: &Database, sessions: &[(OrgId, schemas::SessionId)]) -> Result<(), Problem> {
    for (org, session) in sessions {
        store::review::count_as_running(database, org, session).await?;
    }
    Ok(())
}

fn letter_id(restored_at: Timestamp, task: &TaskId) -> LetterId {
    LetterId::derive(&[SOURCE, &restored_at.to_string(), task.as_str()])
}

/// How a held task is shown.
fn held(task: Task, letter: &LetterId) -> Task {
    let detail = format!("{CAUSE}; `chancery dead-letters replay {letter}` resumes it, and `discard` cancels it");
    Task { status: TaskStatus::NeedsReview, error: Some(Problem::new(Code::DeadLetter, detail)), ..task }
}

impl Sessions {
    /// Before any message is read. Safe to repeat, and beside another replica.
    pub(crate) async fn settle(&self, restore: &Restore) -> Result<(), Problem> {
        while let rows = self.store.under_way_at(restore.at).await?
            && !rows.is_empty()
        {
            for (org, task, title) in rows {
                let letter = self.hold(restore.at, &org, &task, &title).await?;
                self.store.of(&org).overrule(&held(task, &letter)).await?;
            }
        }
        self.store.settle(restore).await
    }

    async fn hold(&self, restored_at: Timestamp, org: &OrgId, task: &Task, prompt: &str) -> Result<LetterId, Problem> {
        let letter = DeadLetter {
            failures: 0,
            task_id: Some(task.id.clone()),
            session_id: Some(task.session_id.clone()),
            ..letters::pending(letter_id(restored_at, &task.id), SOURCE.into(), prompt, CAUSE)
        };
        let status = if task.status == TaskStatus::Queued { task.status } else { TaskStatus::Running };
        self.store.of(org).file_letter(&letter, &Remedy::Release(status)).await.map(|()| letter.id)
    }

    /// Holds the task of a message that came with the copy, or of a firing that fell due before the copy was started.
    pub(crate) async fn hold_if_old(
        &self,
        session: &Session,
        delivery: &Delivery,
        input: &Input,
    ) -> Result<(), Problem> {
        let Some(&restored_at) = self.restores.last() else { return Ok(()) };
        let (submission, is_old) = match input {
            Input::Task { submission, .. } => {
                let is_overdue = submission.briefing.as_ref().is_some_and(|briefing| briefing.awaits_review);
                let is_open = session.task(&submission.task_id).is_none_or(|task| !task.status.is_at_rest());
                (Some(submission).filter(|_| is_open), is_overdue)
            }
            _ => (session.current().map(Arc::as_ref), false),
        };
        let Some(submission) = submission.filter(|_| is_old || delivery.queued_at() <= restored_at) else {
            return Ok(());
        };
        let task = session.task(&submission.task_id).unwrap_or_else(|| submission.as_queued());
        if self.hold_on(session.org(), &task.id).await?.is_none() {
            persist(|| self.hold(restored_at, session.org(), &task, &submission.prompt)).await?;
        }
        Ok(())
    }

    /// The letter that holds a task back, if any does.
    pub(crate) async fn hold_on(&self, org: &OrgId, task: &TaskId) -> Result<Option<LetterId>, Problem> {
        for id in self.restores.iter().map(|&at| letter_id(at, task)) {
            let letter = persist(|| self.store.of(org).letter(&id)).await?;
            if letter.is_some_and(|letter| letter.status != LetterStatus::Replayed) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// A log knows nothing of a hold, so its rows are told here.
    pub(crate) async fn show_holds(&self, org: &OrgId, snapshot: &mut Snapshot) -> Result<(), Problem> {
        for task in snapshot.tasks.iter_mut().filter(|task| !task.status.is_at_rest()) {
            if let Some(letter) = self.hold_on(org, &task.id).await? {
                *task = held(task.clone(), &letter);
                // The row may have this version already.
                persist(|| self.store.of(org).overrule(task)).await?;
            }
        }
        Ok(())
    }
}
