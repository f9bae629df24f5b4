//! Lists of tools' names and globs, as an agent's file and a person's account have them.

use globset::Glob;
use schemas::people::ALL_TOOLS;

/// A pattern that does not parse matches nothing.
pub(super) fn any_matches(patterns: &[String], tool: &str) -> bool {
    let matches = |pattern: &String| match pattern.strip_suffix(ALL_TOOLS) {
        // Nearly all are a name or a prefix, and these are asked about for every call.
        Some(prefix) if is_literal(prefix) => tool.starts_with(prefix),
        None if is_literal(pattern) => pattern == tool,
        _ => Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(tool)),
    };
    patterns.iter().any(matches)
}

fn is_literal(text: &str) -> bool {
    !text.contains(['*', '?', '[', '{', '\\'])
}
