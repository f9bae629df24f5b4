//! The cards on which a person decides. Their forms work from any page, and return to `back`.

use askama::{Template, filters::HtmlSafe};
use schemas::{
    permissions::{Approval, ApprovalStatus, Choice},
    questions::{Question, QuestionStatus},
    receipts::{Effect, EffectStatus},
};
use serde_json::Value;

use super::back::Back;
use crate::show;

/// A longer argument folds away beside a diff, which says the same better.
const SHORT_BYTES: usize = 120;

#[derive(Template)]
#[template(path = "approvals/approval_card.html")]
pub(crate) struct ApprovalCard<'a> {
    approval: &'a Approval,
    back: Back,
}

#[derive(Template)]
#[template(path = "approvals/question_card.html")]
pub(crate) struct QuestionCard<'a> {
    question: &'a Question,
    back: Back,
}

#[derive(Template)]
#[template(path = "approvals/effect_card.html")]
pub(crate) struct EffectCard<'a> {
    effect: &'a Effect,
    back: Back,
}

impl HtmlSafe for ApprovalCard<'_> {}
impl HtmlSafe for QuestionCard<'_> {}
impl HtmlSafe for EffectCard<'_> {}
impl HtmlSafe for Arguments {}
impl HtmlSafe for Diff {}

pub(crate) fn approval_card<'a>(approval: &'a Approval, back: &str) -> ApprovalCard<'a> {
    ApprovalCard { approval, back: back.to_owned().into() }
}

pub(crate) fn question_card<'a>(question: &'a Question, back: &str) -> QuestionCard<'a> {
    QuestionCard { question, back: back.to_owned().into() }
}

pub(crate) fn effect_card<'a>(effect: &'a Effect, back: &str) -> EffectCard<'a> {
    EffectCard { effect, back: back.to_owned().into() }
}

impl ApprovalCard<'_> {
    fn link(&self, rest: &str) -> String {
        self.back.after(&format!("approvals/{}{rest}", self.approval.id))
    }
}

/// How an approval that no longer waits came to its end.
pub(super) fn ending(approval: &Approval) -> String {
    let by = approval.decided_by.as_ref().map_or("the policy".into(), ToString::to_string);
    match (approval.status, approval.decision) {
        (ApprovalStatus::Pending, _) => "Waits for a decision".into(),
        (ApprovalStatus::Expired, _) => "No one answered in time".into(),
        (ApprovalStatus::Withdrawn, _) => "Its task ended first".into(),
        (ApprovalStatus::Edited, _) => format!("Replaced by an edit from {by}"),
        (ApprovalStatus::Denied, _) => format!("Denied by {by}"),
        (ApprovalStatus::Approved, Some(Choice::Session)) => format!("Allowed for the session by {by}"),
        (ApprovalStatus::Approved, Some(Choice::Always)) => format!("Allowed always by {by}"),
        (ApprovalStatus::Approved, _) => format!("Allowed once by {by}"),
    }
}

#[derive(Template)]
#[template(path = "approvals/arguments.html")]
struct Arguments {
    /// Each name and value, and whether the value is folded away.
    rows: Vec<(String, String, bool)>,
}

fn arguments(arguments: &Value, has_diff: bool) -> Arguments {
    let row = |(name, value): (&String, &Value)| {
        // Blank text is quoted, or it could not be seen.
        let text = value.as_str().filter(|text| !text.trim().is_empty()).map_or_else(|| show::json(value), show::exact);
        let is_folded = has_diff && (text.len() > SHORT_BYTES || text.contains('\n'));
        (show::exact(name), text, is_folded)
    };
    let mut rows: Vec<_> = arguments.as_object().into_iter().flatten().map(row).collect();
    rows.sort_by_key(|&(.., is_folded)| is_folded);
    Arguments { rows }
}

#[derive(Template)]
#[template(path = "approvals/diff.html")]
pub(crate) struct Diff {
    lines: Vec<(&'static str, String)>,
}

pub(crate) fn diff(unified: &str) -> Diff {
    let line = |(at, line): (usize, &str)| {
        let tone = match line.bytes().next() {
            // Further down, `--- ` is a removed line that began with `-- `.
            _ if at < 2 && (line.starts_with("--- ") || line.starts_with("+++ ")) => "plain",
            Some(b'+') => "good",
            Some(b'-') => "bad",
            Some(b' ') => "",
            _ => "plain",
        };
        (tone, show::exact(line))
    };
    Diff { lines: unified.split_terminator('\n').enumerate().map(line).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_is_coloured_by_what_each_line_does_and_hides_nothing() {
        let (tones, lines): (Vec<_>, Vec<_>) =
            diff("--- a\n+++ a\n@@ -1 +1 @@\n x\n--- y\n+z\r\n").lines.into_iter().unzip();
        assert_eq!(tones, ["plain", "plain", "plain", "", "bad", "good"]);
        assert_eq!(lines[5], "+z\\r");
    }
}
