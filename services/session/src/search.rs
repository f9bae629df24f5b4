//! Finding a task by its prompt. Text is folded here, since neither database folds accents, nor SQLite their case.

use schemas::{
    Problem,
    text::{self, fold},
};

use crate::turn::prompt::headline;

const TITLE_BYTES: usize = 200;
const MAX_WORDS: usize = 100;
const MAX_SEARCH_BYTES: usize = 1000;

/// A task's, in lists.
pub(crate) fn title(prompt: &str) -> String {
    headline(prompt, TITLE_BYTES)
}

/// What is searched in a title's place. Folding can lengthen a text many times, and an index's entries are limited.
pub(crate) fn indexed(title: &str) -> String {
    text::prefix(&fold(title), 4 * TITLE_BYTES).into()
}

/// For `LIKE … ESCAPE '!'`: one pattern for each word.
pub(crate) fn patterns(search: Option<&str>) -> Result<Vec<String>, Problem> {
    let search = search.unwrap_or_default();
    if search.len() > MAX_SEARCH_BYTES || search.split_whitespace().count() > MAX_WORDS {
        return Err(Problem::invalid(format!("`search` takes at most {MAX_WORDS} words and {MAX_SEARCH_BYTES} bytes")));
    }
    let pattern = |word| format!("%{}%", fold(word).replace('!', "!!").replace('%', "!%").replace('_', "!_"));
    Ok(search.split_whitespace().map(pattern).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_word_fold_alike() {
        let alike = [("ÉCOLE", "e\u{301}cole"), ("Straße", "STRASSE"), ("ΟΔΌΣ", "οδοσ"), ("İzmir", "izmir")];
        for (one, other) in alike.into_iter().chain([("ＡＢ\0", "ab"), ("don’t", "don't")]) {
            assert_eq!(fold(one), fold(other));
        }
        assert!(!fold("が").contains(&fold("か")));
    }

    #[test]
    fn wildcards_are_plain_text_and_a_search_is_limited() {
        assert_eq!(patterns(Some(" 5%  a_b! ％")).unwrap(), ["%5!%%", "%a!_b!!%", "%!%%"]);
        assert!(patterns(Some(&"a ".repeat(101))).is_err() && patterns(Some(&"a".repeat(1001))).is_err());
    }

    #[test]
    fn the_longest_folding_fits_an_index() {
        assert!(indexed(&title(&"\u{fdfa}".repeat(500))).len() <= 800);
    }
}
