//! An export as Markdown. What anyone wrote is quoted or fenced, so it cannot pass for the next message's heading.

use schemas::{
    message::{Message, Origin, Part, Role},
    session::SessionSummary,
    transcript::Item,
};

pub(super) fn head(session: &SessionSummary) -> String {
    let SessionSummary { id, title, created_at, origin, .. } = session;
    let origin = origin.as_ref().map(|origin| format!(", forked from `{}`", origin.session_id)).unwrap_or_default();
    format!("# {}\n\nSession `{id}`, started {created_at}{origin}.\n", inline(title))
}

pub(super) fn item(item: &Item) -> String {
    match item {
        Item::Message { number, model, message, .. } => {
            let model = model.as_ref().map(|model| format!(" ({})", inline(model))).unwrap_or_default();
            format!("\n## {number}. {}{model}\n{}", speaker(message), body(message))
        }
        Item::Compaction { summary, failure } => {
            let heading = if failure.is_some() { "Cut" } else { "Compaction" };
            format!("\n## {heading}\n\nThe model was shown this in place of older messages.\n{}", body(summary))
        }
        Item::Retry { of, .. } => format!("\n## Retry\n\nThe prompt of task `{of}` is answered again.\n"),
        Item::Stop { task_id, status, error } => {
            let cause = error.as_ref().map(|error| quoted(&error.detail)).unwrap_or_default();
            format!("\nTask `{task_id}` ended as {status}.\n{cause}")
        }
        Item::Move { to } => format!("\n# Continued in session `{to}`\n"),
    }
}

fn speaker(message: &Message) -> &'static str {
    match (message.role, message.parts.first()) {
        (Role::User, Some(Part::Text { origin: Origin::Summary, .. })) => "Summary",
        (Role::User, _) => "User",
        (Role::Assistant, _) => "Assistant",
        (Role::Tool, _) => "Results",
    }
}

fn body(message: &Message) -> String {
    let parts = message.parts.iter().map(|part| match part {
        Part::Text { text, .. } => quoted(text),
        Part::Reasoning(reasoning) => {
            format!("\n<details><summary>Reasoning</summary>\n{}\n</details>\n", fenced("text", &reasoning.text))
        }
        Part::ToolCall { tool, arguments, .. } => {
            format!("\nCalled **{}**:\n{}", inline(tool), fenced("json", &format!("{arguments:#}")))
        }
        Part::ToolResult { tool, output, .. } => {
            let verb = if output.is_error { "failed" } else { "returned" };
            let files = output.artifacts.iter().map(|file| format!("\nIt made {}\n", inline(&file.to_string())));
            format!("\n**{}** {verb}:\n{}{}", inline(tool), fenced("text", &output.text), files.collect::<String>())
        }
        Part::File { .. } => String::new(),
    });
    parts.collect()
}

/// Markdown ends a line at a lone carriage return too.
fn quoted(text: &str) -> String {
    format!("\n> {}\n", text.trim_end().replace("\r\n", "\n").replace(['\n', '\r'], "\n> "))
}

fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("\n{fence}{language}\n{}\n{fence}\n", text.strip_suffix('\n').unwrap_or(text))
}

fn inline(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        // An underscore within a word marks nothing.
        if "\\`*[]<>&#~".contains(letter) || (letter == '_' && !escaped.ends_with(char::is_alphanumeric)) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_leaves_its_quote_fence_or_line() {
        assert_eq!(quoted("a\r## 9. User\r\n\n```"), "\n> a\n> ## 9. User\n> \n> ```\n");
        assert_eq!(fenced("text", "```\n````\n"), "\n`````text\n```\n````\n`````\n");
        assert_eq!(inline("_fs_read\n# <b>[x]"), r"\_fs_read \# \<b\>\[x\]");
    }
}
