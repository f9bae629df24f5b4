//! A task's prompt and calls, from its log, for an evaluation.

use std::{collections::HashMap, sync::Arc};

use bus::Request;
use schemas::{
    Problem,
    errand::{GetTaskRecord, TaskRecord},
    evaluations::Recording,
    event::Event,
    message::Part,
    task::Task,
};

use crate::Sessions;

pub(crate) async fn get(sessions: Arc<Sessions>, request: Request<GetTaskRecord>) -> Result<TaskRecord, Problem> {
    let (store, id) = (sessions.store.seen_by(&request.context), &request.body.id);
    let task = store.task(id).await?.ok_or_else(|| Problem::not_found("task", id))?;
    let (prompt, calls) = read(&sessions, &task).await?;
    let (mut unread, mut record) = (task.children.clone(), TaskRecord { task, prompt, calls, descendants: Vec::new() });
    while !unread.is_empty() {
        for child in store.tasks_among(&std::mem::take(&mut unread)).await? {
            record.calls.extend(read(&sessions, &child).await?.1);
            record.descendants.push(child.id);
            unread.extend(child.children);
        }
    }
    Ok(record)
}

async fn read(sessions: &Sessions, task: &Task) -> Result<(String, Vec<Recording>), Problem> {
    let (mut prompt, mut calls, mut open) = (String::new(), Vec::new(), HashMap::new());
    for event in sessions.log_of(task).await?.into_iter().flat_map(|entry| entry.events) {
        match event {
            Event::TaskAccepted(submission) if submission.task_id == task.id => prompt = submission.prompt,
            Event::ModelReplied { task_id, message, .. } if task_id == task.id => {
                open.extend(message.parts.into_iter().filter_map(|part| match part {
                    Part::ToolCall { id, arguments, .. } => Some((id, arguments)),
                    _ => None,
                }));
            }
            Event::CallFinished { call_id, tool, output, .. } => {
                let (arguments, text, is_error) = (open.remove(&call_id.as_proposed()), output.text, output.is_error);
                calls.extend(arguments.is_some().then_some(Recording { tool, arguments, text, is_error }));
            }
            _ => {}
        }
    }
    Ok((prompt, calls))
}
