//! Names and globs, as lists of tools, models and hosts have them.

use globset::{Glob, GlobSet};

use crate::{Problem, text};

const MAX_BYTES: usize = 256;

/// A pattern that does not parse matches nothing.
pub fn matches(pattern: &str, name: &str) -> bool {
    // Nearly all are a name, a prefix or a suffix, and these are asked about for every call.
    match (pattern.strip_suffix('*'), pattern.strip_prefix('*')) {
        (Some(prefix), _) if is_literal(prefix) => name.starts_with(prefix),
        (_, Some(suffix)) if is_literal(suffix) => name.ends_with(suffix),
        _ if is_literal(pattern) => pattern == name,
        _ => Glob::new(pattern).and_then(|glob| GlobSet::new([glob])).is_ok_and(|set| set.is_match(name)),
    }
}

pub fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

pub fn is_literal(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '[', '{', '\\'])
}

/// Refuses a pattern that could match no name, since a ban with such a pattern would fail silently.
pub fn check(pattern: &str) -> Result<(), Problem> {
    let refusal = |cause: &str| Problem::invalid(format!("{:?} {cause}", text::preview(pattern, 100)));
    if pattern.is_empty() || pattern.contains(char::is_whitespace) {
        return Err(refusal("is not one name or glob with no spaces, such as \"fs_*\" or \"{fs_write,fs_edit}\""));
    }
    if pattern.len() > MAX_BYTES {
        return Err(refusal(&format!("is longer than {MAX_BYTES} bytes")));
    }
    Glob::new(pattern).map(drop).map_err(|error| refusal(&format!("is not a glob: {}", error.kind())))
}
