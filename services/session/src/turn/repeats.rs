//! Noticing a task that gets nowhere. A call counts as repeated only if its result is the same too, so polling
//! something that changes is no loop.

use schemas::{
    Code, Digest, Problem,
    call::{ToolCall, ToolOutput},
    text,
};

use super::replay::Made;

const LONGEST_CYCLE: usize = 8;

/// Why a task that has made these calls, in this order, should stop. It is asked after each reply's results.
pub(super) fn diagnose(made: &[Made], limit: u32) -> Option<Problem> {
    let limit = (limit as usize).max(2);
    let replies: Vec<_> = made.chunk_by(|a, b| a.0.position == b.0.position).collect();
    if replies.len() < limit {
        return None;
    }
    let stop = |what| Problem::new(Code::Looping, format!("{what}; `limits.repeats_per_task` allows more"));
    for latest in replies.last()?.iter().filter(|(_, output)| output.is_error) {
        if replies.iter().filter(|reply| reply.iter().any(|earlier| is_same(earlier, latest))).count() >= limit {
            let (tool, error) = (text::preview(&latest.0.tool, 80), text::preview(latest.1.text.trim(), 200));
            return Some(stop(format!(
                "the task stopped after one call to {tool} failed alike {limit} times, with {error:?}"
            )));
        }
    }
    let is_alike = |a: &[Made], b: &[Made]| a.len() == b.len() && a.iter().all(|a| b.iter().any(|b| is_same(a, b)));
    let period = (1..=LONGEST_CYCLE.min(replies.len() / limit)).find(|&period| {
        let recent = &replies[replies.len() - period * limit..];
        recent.iter().zip(&recent[period..]).all(|(earlier, later)| is_alike(earlier, later))
    })?;
    let tools: Vec<_> = replies[replies.len() - period..].iter().map(|reply| reply[0].0.tool.as_str()).collect();
    let tools = text::preview(&tools.join(", then "), 200);
    Some(stop(format!("the task stopped after calling {tools} {limit} times over, with the same results")))
}

fn is_same((a, a_output): &Made, (b, b_output): &Made) -> bool {
    let files = |output: &ToolOutput| output.artifacts.iter().map(|file| file.digest).collect::<Vec<Digest>>();
    let is_same_call = |a: &ToolCall, b: &ToolCall| a.tool == b.tool && a.arguments == b.arguments;
    is_same_call(a, b) && a_output.text == b_output.text && files(a_output) == files(b_output)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use schemas::{CallId, MessageId, SessionId, TaskId, call::LogPosition, task::Surface};
    use serde_json::json;

    use super::*;

    /// Each word is a reply and each letter a call, which fails if it is a capital. `p` never gives the same result.
    fn verdict(story: &str) -> Option<String> {
        let mut made = Vec::new();
        for (word, reply) in story.split(' ').zip(1..) {
            let position = LogPosition { reply, message_id: MessageId::generate() };
            for letter in word.chars() {
                let call = ToolCall {
                    remit: None,
                    id: CallId::generate(),
                    session_id: SessionId::generate(),
                    task_id: TaskId::generate(),
                    position: position.clone(),
                    tool: letter.into(),
                    arguments: json!({}),
                    surface: Surface::Http,
                    agent: "default".into(),
                    mandate: None,
                    exposure: Default::default(),
                };
                let text = if letter == 'p' { reply.to_string() } else { "same".into() };
                made.push((
                    Arc::new(call),
                    Arc::new(ToolOutput { is_error: letter.is_uppercase(), ..ToolOutput::report(text) }),
                ));
            }
        }
        diagnose(&made, 3).map(|problem| problem.detail)
    }

    #[test]
    fn only_a_task_that_learns_nothing_is_stopped() {
        for story in ["A A", "AAA b c", "a b a c a d", "p p p p p", "a p a p a p a p", "a b a b a", "A B C D"] {
            assert_eq!(verdict(story), None, "{story}");
        }
        for (story, cause) in [
            ("A A A", "call to A failed alike 3 times"),
            ("A p A p bA", "call to A failed"),
            ("p a a a", "calling a 3 times"),
            ("a b a b a b", "calling a, then b 3"),
            ("ab ba ab", "3 times over"),
        ] {
            assert!(verdict(story).is_some_and(|detail| detail.contains(cause)), "{story}: {:?}", verdict(story));
        }
    }
}
