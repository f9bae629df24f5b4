//! `model = "auto"`: a tier from the look of a task's prompt. It asks no model, so it is free and always says the same.

use schemas::{
    llm::Complete,
    message::{Message, Part, Role},
    models::{Choice, Tier},
};

const LONG_PROMPT_BYTES: usize = 1000;
const MANY_STEPS: usize = 3;
const MANY_CALLS: usize = 3;
const FOLLOW_UP_WORDS: usize = 8;
#[rustfmt::skip]
const HARD_WORDS: &[&str] = &[
    "analyse", "analyze", "analysis", "architecture", "audit", "compare", "debug", "derive", "design", "diagnose",
    "evaluate", "fix", "implement", "investigate", "migrate", "optimise", "optimize", "plan", "proof", "prove",
    "refactor", "research", "review", "troubleshoot", "why",
];
const GO_ON_WORDS: &[&str] = &["again", "ahead", "continue", "ok", "okay", "proceed", "retry", "yes"];

pub(crate) fn choose(request: &Complete) -> Choice {
    let (tier, reason) = match difficulty(&request.messages) {
        Some(reason) => (Tier::Smart, reason),
        None => (Tier::Fast, "the prompt is short and shows no sign of hard work".into()),
    };
    Choice { tier: tier.to_string(), reason }
}

/// Quotes only words from the list, so a reason is safe to show anywhere.
fn difficulty(messages: &[Message]) -> Option<String> {
    let mut prompts = messages.iter().enumerate().rev().filter(|(_, message)| message.role == Role::User);
    let (end, prompt) = prompts.next()?;
    if let Some(sign) = sign(prompt) {
        return Some(format!("the prompt {sign}"));
    }
    let (start, earlier) = std::iter::once((end, prompt)).chain(prompts).find(|(_, prompt)| !says_go_on(prompt))?;
    let parts = messages[start..end].iter().flat_map(|message| &message.parts);
    let calls = parts.filter(|part| matches!(part, Part::ToolCall { .. })).count();
    let sign = sign(earlier).map(|sign| format!("whose prompt {sign}"));
    let sign = sign.or_else(|| (calls >= MANY_CALLS).then(|| format!("that made {calls} tool calls")))?;
    Some(format!("it carries on a task {sign}"))
}

fn sign(prompt: &Message) -> Option<String> {
    if prompt.parts.iter().any(|part| matches!(part, Part::File { .. })) {
        return Some("has an image or a PDF".into());
    }
    let text = prompt.text();
    if text.len() > LONG_PROMPT_BYTES {
        return Some(format!("is long ({} bytes)", text.len()));
    }
    let steps = text.lines().filter(|line| is_step(line)).count();
    if text.contains("```") {
        Some("holds code".into())
    } else if steps >= MANY_STEPS {
        Some(format!("lists {steps} steps"))
    } else {
        words(&text).find_map(|word| among(HARD_WORDS, word)).map(|word| format!("says \"{word}\""))
    }
}

fn is_step(line: &str) -> bool {
    let marker = line.split_whitespace().next().unwrap_or_default();
    matches!(marker, "-" | "*") || marker.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok())
}

fn says_go_on(prompt: &Message) -> bool {
    let text = prompt.text();
    let has_word =
        || text.to_lowercase().contains("go on") || words(&text).any(|word| among(GO_ON_WORDS, word).is_some());
    words(&text).nth(FOLLOW_UP_WORDS).is_none() && has_word()
}

/// Split at spaces alone, so that `plan.txt` is not `plan`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split_whitespace().map(|word| word.trim_matches(|mark: char| !mark.is_alphanumeric()))
}

fn among(list: &[&'static str], word: &str) -> Option<&'static str> {
    list.iter().copied().find(|listed| listed.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples;

    #[test]
    fn each_sign_of_hard_work_is_named_and_a_follow_up_inherits_it() {
        let long = "長".repeat(400);
        for (prompts, tier, words) in [
            (&["What time is it in Oslo?"][..], "fast", "no sign"),
            (&["Read plan.txt"], "fast", "no sign"),
            (&["WHY, though?"], "smart", "the prompt says \"why\""),
            (&["Run\n```sh\nls\n```"], "smart", "holds code"),
            (&["Do:\n1. this\n2) that\n- the other"], "smart", "lists 3 steps"),
            (&[&long], "smart", "is long (1200 bytes)"),
            (&["Debug the build", "Yes", "Go on."], "smart", "carries on a task whose prompt says \"debug\""),
            (&["Debug the build", "What time is it?"], "fast", "no sign"),
            (&["Hello", "Yes"], "fast", "no sign"),
            (&["Yes"], "fast", "no sign"),
            (&[], "fast", "no sign"),
        ] {
            let messages = prompts.iter().map(|prompt| Message::user(*prompt)).collect();
            let choice = choose(&samples::request(messages, &[]));
            assert!(choice.tier == tier && choice.reason.contains(words), "{prompts:?}: {choice:?}");
        }
    }
}
