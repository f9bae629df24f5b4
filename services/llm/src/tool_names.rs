//! Tools' names on the wire, where providers accept only `^[A-Za-z_][A-Za-z0-9_-]{0,63}$`.

use std::borrow::Cow;

use schemas::{Digest, llm::ToolDefinition, text};

const MAX_LENGTH: usize = 64;
const TAG_LENGTH: usize = 12;

/// Depends on `name` alone, so it stays the same as other tools come and go.
pub(crate) fn wire_name(name: &str) -> Cow<'_, str> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '-');
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if starts_well && name.len() <= MAX_LENGTH && name.chars().all(is_allowed) && !is_tagged(name) {
        return name.into();
    }
    let lead = if starts_well { "" } else { "_" };
    let stem = lead.to_owned() + &name.replace(|character| !is_allowed(character), "_");
    format!("{}_{:.TAG_LENGTH$}", text::prefix(&stem, MAX_LENGTH - TAG_LENGTH - 1), Digest::of(name)).into()
}

/// A real name that looks like a wire name is renamed too, so that no tool can take another's calls.
fn is_tagged(name: &str) -> bool {
    name.rsplit_once('_').is_some_and(|(_, tag)| tag.len() == TAG_LENGTH && tag.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// The offered tool that has this name on the wire.
pub(crate) fn real_name<'a>(offered: &'a [ToolDefinition], wire: &str) -> Option<&'a str> {
    offered.iter().map(|tool| tool.name.as_str()).find(|name| wire_name(name) == wire)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples;

    #[test]
    fn awkward_names_become_distinct_valid_ones_and_come_back() {
        let long = "x".repeat(69);
        let mut names: Vec<_> = ["page.read", "page_read", &format!("{long}a"), &format!("{long}b")]
            .map(|tool| format!("mcp:9 notes:{tool}"))
            .into();
        names.extend(["9 notes", "", "€", "fs_read", &wire_name("9 notes")].map(String::from));
        let offered: Vec<_> = names.iter().map(|name| samples::tool(name)).collect();
        let valid = regex::Regex::new("^[A-Za-z_][A-Za-z0-9_-]{0,63}$").unwrap();
        for name in &names {
            assert!(valid.is_match(&wire_name(name)), "{name}");
            assert_eq!(real_name(&offered, &wire_name(name)), Some(name.as_str()));
        }
        assert_eq!(["fs_read", "a.b"].map(wire_name), ["fs_read", "a_b_2e7336dc8eba"]);
    }
}
