//! The metrics of tasks. An event is counted by the replica that appended it, and never when a log is replayed.

use kit::metrics::{add, count, observe};
use schemas::{
    catalogue::metrics::{LOG_ENTRIES_READ, SESSION_EVENTS, TASK_DURATION, TASK_FAILURES, TASKS, TASKS_ACCEPTED},
    event::{Entry, Event},
    task::{Task, TaskStatus},
};

pub(crate) fn appended(entry: &Entry) {
    for event in &entry.events {
        count(SESSION_EVENTS, [event.name()]);
        match event {
            Event::TaskAccepted(submission) => count(TASKS_ACCEPTED, [&submission.surface.to_string()]),
            Event::TaskEnded { task } => ended(task),
            _ => {}
        }
    }
}

pub(crate) fn read(entries: &[Entry]) {
    add(LOG_ENTRIES_READ, [], entries.len() as f64);
}

pub(crate) fn ended(task: &Task) {
    let status = task.status.to_string();
    count(TASKS, [&status]);
    observe(TASK_DURATION, [&status], task.ended_at.unwrap_or(task.created_at).since(task.created_at));
    if let (TaskStatus::Failed, Some(problem)) = (task.status, &task.error) {
        count(TASK_FAILURES, [&problem.code.to_string()]);
    }
}
