//! The names that people give, and the ids that are made from them.

use std::str::FromStr;

use schemas::{Problem, id::InvalidId, text};

/// The longest email address.
const MAX_NAME_BYTES: usize = 254;
const MAX_STEM_BYTES: usize = 40;

/// One line of text, or nothing if it is blank.
pub(crate) fn optional(field: &str, text: &str) -> Result<Option<String>, Problem> {
    let text = text.trim();
    if text.len() > MAX_NAME_BYTES || text.contains(['\n', '\t']) || text::escape_controls(text) != text {
        return Err(Problem::invalid(format!(
            "`{field}` is one line of at most {MAX_NAME_BYTES} bytes, with no hidden characters"
        )));
    }
    Ok(Some(text.into()).filter(|_| !text.is_empty()))
}

pub(crate) fn required(field: &str, text: Option<&str>) -> Result<String, Problem> {
    optional(field, text.unwrap_or_default())?.ok_or_else(|| Problem::invalid(format!("`{field}` is missing or empty")))
}

/// The id that a name gives: `ada-lovelace` at the first `attempt`, and then `ada-lovelace-2`.
pub(crate) fn id<T: FromStr<Err = InvalidId>>(name: &str, attempt: usize) -> Result<T, Problem> {
    let slug = slug::slugify(name);
    let stem = Some(text::prefix(&slug, MAX_STEM_BYTES).trim_end_matches('-')).filter(|stem| !stem.is_empty());
    let stem = stem.unwrap_or("unnamed");
    Ok(if attempt > 1 { format!("{stem}-{attempt}").parse()? } else { stem.parse()? })
}

#[cfg(test)]
mod tests {
    use schemas::ActorId;

    use super::*;

    #[test]
    fn any_name_gives_a_valid_id() {
        let check = |name: &str, attempt| id::<ActorId>(name, attempt).unwrap().to_string();
        assert_eq!(check("  Zoë O'Brien ", 1), "zoe-o-brien");
        assert_eq!(check("tasks.*.>", 2), "tasks-2");
        assert_eq!(check("../", 1), "unnamed");
        assert!(check(&"€".repeat(80), 1).len() <= MAX_STEM_BYTES);
    }
}
