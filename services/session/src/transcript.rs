//! A session's messages as people read them: everything that was said, whatever has been compacted since.

use std::collections::HashMap;

use schemas::{
    event::{Entry, Event},
    message::{Message, Part, Role},
    session::{SessionSummary, Transcript},
};

use crate::turn::prompt::opening;

pub(crate) fn of(session: SessionSummary, log: Vec<Entry>) -> Transcript {
    let mut transcript = Transcript { session, messages: Vec::new(), last_event_id: 0 };
    let (mut prompts, mut positions) = (HashMap::new(), HashMap::new());
    for event in log.into_iter().flat_map(|entry| entry.events) {
        transcript.last_event_id += 1;
        let messages = &mut transcript.messages;
        match event {
            Event::TaskAccepted(submission) => drop(prompts.insert(submission.task_id.clone(), opening(&submission))),
            Event::TaskStarted { task_id, .. } => messages.extend(prompts.remove(&task_id)),
            Event::ModelReplied { mut message, .. } if !message.parts.is_empty() => {
                message.parts.retain(|part| !matches!(part, Part::Reasoning(_)));
                positions =
                    message.parts.iter().zip(0..).filter_map(|(part, at)| Some((call_of(part)?.clone(), at))).collect();
                messages.push(message);
            }
            Event::CallFinished { call_id, tool, output, .. } => {
                let mut parts =
                    messages.pop_if(|last| last.role == Role::Tool).map(|last| last.parts).unwrap_or_default();
                parts.push(Part::ToolResult { call_id: call_id.as_proposed(), tool, output });
                parts.sort_by_key(|part| call_of(part).and_then(|id| positions.get(id)).copied().unwrap_or(usize::MAX));
                messages.push(Message { role: Role::Tool, parts });
            }
            Event::StateChanged { state } => transcript.session.state = state,
            _ => {}
        }
    }
    transcript
}

fn call_of(part: &Part) -> Option<&schemas::CallId> {
    match part {
        Part::ToolCall { id, .. } | Part::ToolResult { call_id: id, .. } => Some(id),
        Part::Text { .. } | Part::Reasoning(_) | Part::File { .. } => None,
    }
}
