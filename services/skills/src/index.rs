//! The lines of a prompt that say which skills there are.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Problem,
    skills::{GetSkillIndex, SkillStatus},
    text,
};

use crate::Skills;

const HEADING: &str = "\n\n# Skills\nIf one fits the task, read it with skill_view first.";
const MORE: &str = "\n(skills_list has more.)";
/// Fewer than in English prose, so that the budget holds for other text too.
const BYTES_PER_TOKEN: u64 = 3;
/// The index takes no more of a model's window than one part in this many.
const WINDOW_PARTS: u64 = 20;
const SHORTEST_DESCRIPTION: usize = 80;
const LONGEST_DESCRIPTION: usize = 1024;

pub(crate) async fn get(skills: Arc<Skills>, request: Request<GetSkillIndex>) -> Result<String, Problem> {
    let (context, GetSkillIndex { among, context_tokens }) = (&request.context, &request.body);
    let entries = skills.entries(context, among).await?;
    let ready = || entries.iter().map(|entry| &entry.skill).filter(|skill| skill.status == SkillStatus::Ready);
    // A prompt cannot raise its session's label, as a call can.
    let mut open: Vec<_> = ready().filter(|skill| skill.labels.is_empty()).collect();
    open.sort_by_key(|skill| skill.source);
    let lines: Vec<_> = open.iter().map(|skill| (skill.name.as_str(), skill.description.as_str())).collect();
    let budget = skills.index_tokens.min(context_tokens.map_or(u64::MAX, |window| window / WINDOW_PARTS));
    Ok(fit(&lines, ready().count() > lines.len(), (budget * BYTES_PER_TOKEN) as usize))
}

/// Descriptions are shortened alike, and only then are the last skills left out.
fn fit(skills: &[(&str, &str)], has_more: bool, max_bytes: usize) -> String {
    let lines = |bytes| skills.iter().map(move |(name, about)| format!("\n- {name}: {}", text::preview(about, bytes)));
    let Some(mut room) = max_bytes.checked_sub(HEADING.len() + MORE.len()).filter(|_| has_more || !skills.is_empty())
    else {
        return String::new();
    };
    let mut lengths = (SHORTEST_DESCRIPTION..=LONGEST_DESCRIPTION).rev().step_by(32);
    let length = lengths.find(|&bytes| lines(bytes).map(|line| line.len()).sum::<usize>() <= room);
    let fits = |line: &String| room.checked_sub(line.len()).map(|left| room = left).is_some();
    let shown: Vec<_> = lines(length.unwrap_or(SHORTEST_DESCRIPTION)).take_while(fits).collect();
    [HEADING, &shown.concat(), if has_more || shown.len() < skills.len() { MORE } else { "" }].concat()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(10), ..ProptestConfig::default() })]

        #[test]
        fn an_index_keeps_its_budget_and_says_if_it_leaves_any_out(
            descriptions in prop::collection::vec("[a€ ]{1,200}", 1..40),
            max_bytes in 100_usize..4000,
        ) {
            let index = fit(&Vec::from_iter(descriptions.iter().map(|about| ("name", about.as_str()))), false, max_bytes);
            prop_assert!(index.len() <= max_bytes);
            prop_assert_eq!(index.matches("\n- ").count() < descriptions.len(), index.ends_with(MORE));
        }
    }
}
