//! Shortening messages for one request. The history keeps them whole.

use std::sync::Arc;

use schemas::{
    message::{Message, Part},
    text,
};
use serde_json::Value;

use super::weight;

/// The start and the end of a text that weighs more than `cap`, with a mark between. The end often says how to read on.
pub(super) fn middle(whole: &str, cap: u64) -> Option<String> {
    let weight = weight::of_text(whole);
    let kept = usize::try_from((whole.len() as u64).saturating_mul(cap) / weight.max(1)).ok()?;
    let start = text::prefix(whole, kept - kept / 4);
    let end = whole.split_at(whole.ceil_char_boundary(whole.len().saturating_sub(kept / 4))).1;
    let left_out = whole.len().checked_sub(start.len() + end.len())?;
    let clipped = format!("{start}\n[{left_out} bytes were left out here to fit your window.]\n{end}");
    (clipped.len() < whole.len()).then_some(clipped)
}

fn shorten(text: &mut String, cap: u64) {
    if let Some(clipped) = middle(text, cap) {
        *text = clipped;
    }
}

fn shorten_strings(value: &mut Value, cap: u64) {
    match value {
        Value::String(text) => shorten(text, cap),
        Value::Array(items) => items.iter_mut().for_each(|item| shorten_strings(item, cap)),
        Value::Object(members) => members.values_mut().for_each(|member| shorten_strings(member, cap)),
        _ => {}
    }
}

/// With each tool result held to about `cap`.
pub(super) fn results(message: &Message, cap: u64) -> Arc<Message> {
    let mut message = message.clone();
    for part in &mut message.parts {
        if let Part::ToolResult { output, .. } = part {
            shorten(&mut output.text, cap);
        }
    }
    Arc::new(message)
}

/// With every text held to about `cap`, in arguments too.
pub(super) fn everything(message: &Message, cap: u64) -> Arc<Message> {
    let mut message = message.clone();
    for part in &mut message.parts {
        match part {
            Part::Text { text, .. } => shorten(text, cap),
            Part::ToolResult { output, .. } => shorten(&mut output.text, cap),
            Part::ToolCall { arguments, .. } => shorten_strings(arguments, cap),
            Part::Reasoning(_) | Part::File { .. } => {}
        }
    }
    Arc::new(message)
}

/// Takes out the last file, if there is one. The model still has its name, and tools to read it.
pub(super) fn drop_file(message: &mut Arc<Message>) -> bool {
    let last = message.parts.iter().rposition(|part| matches!(part, Part::File { .. }));
    last.map(|at| Arc::make_mut(message).parts.remove(at)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clip_keeps_both_ends_and_breaks_no_character() {
        for lead in ["", "a", "ab"] {
            let whole = format!("{lead}{}", "€".repeat(5000));
            for cap in [0, 1, 7, 100, 4000] {
                let clipped = middle(&whole, cap).unwrap();
                let [start, mark, end] = clipped.split('\n').collect::<Vec<_>>()[..] else { panic!("{clipped}") };
                assert!(whole.starts_with(start) && whole.ends_with(end) && weight::of_text(start) <= cap);
                assert!(mark.starts_with(&format!("[{} bytes", whole.len() - start.len() - end.len())), "{mark}");
            }
            assert_eq!(middle(&whole, 5001), None);
        }
        assert_eq!(middle("", 0), None);
    }
}
