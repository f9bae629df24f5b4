//! Records as text for a person. Everything from a model, a tool or a user is escaped here.

use std::fmt::Display;

use clap::builder::styling::Style;
use schemas::{
    Timestamp,
    artifact::Artifact,
    call::ToolOutput,
    message::{Message, Origin, Part},
    permissions::{Approval, ApprovalStatus, Choice},
    questions::{Question, QuestionStatus},
    receipts::{Effect, EffectStatus},
    task::{Task, TaskStatus, Usage},
    text::{escape_controls, preview},
};
use serde_json::Value;

use super::screen::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, WAITING, line, paint, relative};

const BRIEF_BYTES: usize = 100;

pub(super) fn task_style(status: TaskStatus) -> Style {
    match status {
        TaskStatus::Queued | TaskStatus::Running => ACCENT,
        TaskStatus::AwaitingApproval | TaskStatus::NeedsReview => WAITING,
        TaskStatus::Completed => GOOD,
        TaskStatus::Failed => BAD,
        TaskStatus::Cancelled => DIM,
    }
}

pub(super) fn approval_style(status: ApprovalStatus) -> Style {
    match status {
        ApprovalStatus::Pending => WAITING,
        ApprovalStatus::Approved => GOOD,
        ApprovalStatus::Denied => BAD,
        ApprovalStatus::Expired | ApprovalStatus::Withdrawn | ApprovalStatus::Edited => DIM,
    }
}

pub(super) fn question_style(status: QuestionStatus) -> Style {
    match status {
        QuestionStatus::Pending => WAITING,
        QuestionStatus::Answered => GOOD,
        QuestionStatus::Expired | QuestionStatus::Withdrawn => DIM,
    }
}

pub(super) fn effect_style(status: EffectStatus) -> Style {
    match status {
        EffectStatus::Running | EffectStatus::Retrying => ACCENT,
        EffectStatus::Succeeded => GOOD,
        EffectStatus::Failed => BAD,
        EffectStatus::Unknown => WAITING,
    }
}

/// One labelled line. `value` is already escaped.
pub(super) fn field(label: &str, value: impl Display) -> String {
    format!("  {} {value}\n", paint(DIM, format_args!("{label:<10}")))
}

fn heading(label: &str) -> String {
    format!("  {}\n", paint(DIM, label))
}

pub(super) fn moment(at: Timestamp) -> String {
    format!("{at} ({})", relative(at, Timestamp::now()))
}

pub(super) fn usage(usage: Usage) -> String {
    let about = if usage.estimated { "about " } else { "" };
    format!("{}, {about}{}", count(usage.model_calls.into(), "model call"), count(usage.tokens(), "token"))
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A list on one line.
pub(super) fn joined(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(line).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

pub(super) fn task(task: &Task) -> String {
    let mut text = format!("{}\n", paint(BOLD, format_args!("Task {}", task.id)));
    text += &field("status", paint(task_style(task.status), task.status));
    text += &field("session", &task.session_id);
    text.extend(task.requester.as_ref().map(|requester| field("requester", requester)));
    text.extend(task.visibility.as_ref().map(|ring| field("seen by", line(ring))));
    text.extend(
        task.agent
            .as_ref()
            .zip(task.agent_version)
            .map(|(agent, version)| field("agent", format_args!("@{}, version {version}", line(agent)))),
    );
    text.extend(task.notices.iter().map(|notice| field("notice", line(notice))));
    text.extend(task.labels.iter().map(|label| field("label", line(label))));
    text.extend(task.parent.as_ref().map(|parent| field("parent", &parent.task_id)));
    text += &field("created", moment(task.created_at));
    text.extend(task.ended_at.map(|at| field("ended", moment(at))));
    text += &field("usage", usage(task.usage));
    text.extend(task.error.as_ref().map(|error| field("error", format_args!("{} ({})", line(error), error.code))));
    text.extend(task.output.as_deref().map(|output| format!("\n{}\n", escape_controls(output.trim_end()))));
    text
}

/// What a held call will do.
pub(super) fn approval(approval: &Approval) -> String {
    let mut text = format!("{}\n", paint(BOLD, line(&approval.summary)));
    text += &field("tool", format_args!("{} ({})", line(&approval.tool), approval.tier));
    text += &field("reason", line(&approval.reason));
    text.extend(approval.root.as_ref().map(|_| field("subagent", &approval.task_id)));
    if approval.status == ApprovalStatus::Pending {
        text.extend(approval.routing.by_rule.then(|| field("waits for", &approval.routing)));
        text += &field("expires", relative(approval.expires_at, Timestamp::now()));
    }
    text += &arguments(&approval.arguments, approval.diff.is_some());
    text.extend(approval.diff.as_deref().map(|diff| heading("diff") + &block(diff, diff_style)));
    text
}

/// How an approval stands, such as `approved once by owner`.
pub(super) fn verdict(approval: &Approval) -> String {
    let reach = match approval.decision {
        _ if approval.status == ApprovalStatus::Edited => "",
        Some(Choice::Once) => " once",
        Some(Choice::Session) => " for this session",
        Some(Choice::Always) => " always",
        Some(Choice::Deny) | None => "",
    };
    let voters = approval.approved_by.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    let by = match (approval.status, &approval.decided_by) {
        (ApprovalStatus::Pending, _) if !voters.is_empty() => format!(", approved so far by {voters}"),
        (ApprovalStatus::Approved, _) if !voters.is_empty() => format!(" by {voters}"),
        (_, decider) => decider.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default(),
    };
    paint(approval_style(approval.status), format_args!("{}{reach}{by}", approval.status))
}

/// A question in full, with its choices.
pub(super) fn question(question: &Question, numbered: bool) -> String {
    let mut text = format!("{}\n", paint(BOLD, format_args!("{} asks", line(&question.tool))));
    text += &block(&question.text, |_| BOLD);
    for (choice, number) in question.choices.iter().zip(1..) {
        let mark = if numbered { format!("[{}]", paint(BOLD, number)) } else { "-".into() };
        text += &format!("    {mark} {}\n", line(choice));
    }
    if question.status == QuestionStatus::Pending {
        text += &field("expires", relative(question.expires_at, Timestamp::now()));
    }
    text
}

/// How a question stands, such as `answered by owner: blue`.
pub(super) fn answer(question: &Question) -> String {
    let style = question_style(question.status);
    match (&question.answered_by, &question.answer) {
        (Some(actor), Some(answer)) => {
            format!("{} {}", paint(style, format_args!("answered by {actor}:")), line(answer))
        }
        _ => paint(style, question.status),
    }
}

/// What a call was meant to do, and why no one knows whether it did.
pub(super) fn effect(effect: &Effect) -> String {
    let mut text = format!("{}\n", paint(BOLD, format_args!("{}, attempt {}", line(&effect.tool), effect.attempt)));
    text += &field("started", moment(effect.created_at));
    text.extend(effect.doubt.as_ref().map(|doubt| field("doubt", line(doubt))));
    text + &arguments(&effect.arguments, false)
}

/// How an effect stands, such as `succeeded (resolved as happened by owner)`.
pub(super) fn outcome(effect: &Effect) -> String {
    let status = paint(effect_style(effect.status), effect.status);
    match (effect.resolution, &effect.resolved_by) {
        (Some(resolution), Some(actor)) => format!("{status} (resolved as {resolution} by {actor})"),
        _ => status,
    }
}

/// Every argument in full, unless a diff shows the change anyway: then one of several lines is cut, and says so.
fn arguments(arguments: &Value, beside_diff: bool) -> String {
    let Some(arguments) = arguments.as_object().filter(|arguments| !arguments.is_empty()) else {
        return field("arguments", line(arguments));
    };
    let shown = arguments.iter().map(|(name, value)| {
        let name = paint(ACCENT, line(name));
        match value.as_str().filter(|text| text.contains('\n')) {
            Some(text) if beside_diff && text.len() > BRIEF_BYTES => {
                let size = paint(DIM, format_args!("({} bytes in all)", text.len()));
                format!("    {name}: {} {size}\n", brief_value(value))
            }
            Some(text) if !beside_diff => format!("    {name}:\n{}", block(text, |_| PLAIN)),
            _ => format!("    {name}: {}\n", line(value)),
        }
    });
    heading("arguments") + &shown.collect::<String>()
}

/// Outside text of many lines, behind a margin that it cannot leave.
fn block(text: &str, style: impl Fn(&str) -> Style) -> String {
    let margin = paint(DIM, "│");
    escape_controls(text).lines().map(|row| format!("    {margin} {}\n", paint(style(row), row))).collect()
}

fn diff_style(row: &str) -> Style {
    match row.chars().next() {
        Some('+') => GOOD,
        Some('-') => BAD,
        Some('@') => ACCENT,
        _ => PLAIN,
    }
}

fn brief_value(value: &Value) -> String {
    line(preview(&value.to_string(), BRIEF_BYTES / 2))
}

/// A call's arguments on one short line.
pub(super) fn brief_arguments(arguments: &Value) -> String {
    let pairs = arguments.as_object().into_iter().flatten();
    let pairs: Vec<_> = pairs.map(|(name, value)| format!("{}={}", line(name), brief_value(value))).collect();
    preview(&pairs.join(" "), 2 * BRIEF_BYTES)
}

pub(super) fn call(tool: &str, arguments: &Value) -> String {
    format!("{} {}\n", paint(ACCENT, format_args!("→ {}", line(tool))), paint(DIM, brief_arguments(arguments)))
}

pub(super) fn result(tool: &str, output: &ToolOutput) -> String {
    let (style, mark, room) = if output.is_error { (BAD, '✗', 3 * BRIEF_BYTES) } else { (GOOD, '✓', BRIEF_BYTES) };
    let mut rows = output.text.trim().lines();
    let first = line(preview(rows.next().unwrap_or_default(), room).replace('\t', " "));
    let summary = match rows.count() {
        0 => first,
        more => format!("{first} (and {})", count(more as u64, "more line")),
    };
    let files: String = output.artifacts.iter().map(artifact).collect();
    format!("{} {}\n{files}", paint(style, format_args!("{mark} {}", line(tool))), paint(DIM, summary))
}

fn artifact(artifact: &Artifact) -> String {
    field("artifact", format_args!("{} {} ({})", artifact.id, line(&artifact.name), size(artifact.size)))
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} B"),
        1024..1_048_576 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

pub(super) fn conversation(messages: &[Message]) -> String {
    let parts = messages.iter().flat_map(|message| &message.parts).map(|part| match part {
        Part::Text { text, origin, .. } => {
            let text = escape_controls(text.trim_end());
            match origin {
                Origin::User => format!("\n{}\n", paint(BOLD, format_args!("> {}", text.replace('\n', "\n> ")))),
                Origin::Model => format!("{text}\n"),
                Origin::Trigger => format!("{}\n", paint(DIM, format_args!("| {}", text.replace('\n', "\n| ")))),
                Origin::Summary => format!("{}\n", paint(DIM, format_args!("Summary of earlier messages: {text}"))),
            }
        }
        Part::ToolCall { tool, arguments, .. } => call(tool, arguments),
        Part::ToolResult { tool, output, .. } => result(tool, output),
        Part::Reasoning(_) | Part::File { .. } => String::new(),
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    use anstream::adapter::strip_str;
    use serde_json::json;

    use super::*;

    fn held(text: &str, diff: Option<&str>) -> Approval {
        serde_json::from_value(json!({
            "id": "a", "session_id": "s", "task_id": "t", "call_id": "c", "requester": "owner", "tier": "write",
            "status": "pending", "created_at": "2027-01-01T00:00:00Z", "expires_at": "2027-01-01T00:10:00Z",
            "tool": text, "reason": text, "summary": text, "diff": diff, "arguments": {text: text, "list": [text]},
        }))
        .unwrap()
    }

    #[test]
    fn nothing_in_an_approval_can_move_the_cursor_or_forge_a_line() {
        let trick = "x\x1b[2K\r\u{202e}\u{9b}\nAllow?";
        for diff in [None, Some(trick)] {
            let shown = approval(&held(trick, diff));
            assert!(!shown.contains("\x1b[2K") && !shown.contains(['\r', '\u{202e}', '\u{9b}']), "{shown:?}");
            assert!(!strip_str(&shown).to_string().lines().any(|row| row.trim_start().starts_with("Allow?")));
        }
    }

    #[test]
    fn nothing_in_a_question_can_move_the_cursor_or_forge_a_line() {
        let trick = "x\x1b[2K\r\u{202e}\u{9b}\nAllow?";
        let asked = serde_json::from_value(json!({
            "id": "q", "session_id": "s", "task_id": "t", "call_id": "c", "requester": "owner", "status": "answered",
            "created_at": "2027-01-01T00:00:00Z", "expires_at": "2027-01-01T00:10:00Z", "answered_by": "owner",
            "tool": trick, "text": trick, "choices": [trick], "answer": trick,
        }))
        .unwrap();
        let shown = question(&asked, true) + &answer(&asked);
        assert!(!shown.contains("\x1b[2K") && !shown.contains(['\r', '\u{202e}', '\u{9b}']), "{shown:?}");
        assert!(!strip_str(&shown).to_string().lines().any(|row| row.trim_start().starts_with("Allow?")));
    }

    #[test]
    fn without_a_diff_no_argument_is_cut() {
        let script = format!("{}rm -rf data", "echo €\n".repeat(500));
        assert!(strip_str(&arguments(&json!({"command": script}), false)).to_string().ends_with("│ rm -rf data\n"));
    }
}
