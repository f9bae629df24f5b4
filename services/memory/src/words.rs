//! Text as the terms that it is found by. Punctuation only parts words, so no query has a syntax.

use rust_stemmers::{Algorithm, Stemmer};
use schemas::text::{fold, prefix};

const MAX_WORD_BYTES: usize = 64;
const MAX_QUERY_TERMS: usize = 64;
/// They would match nearly every English text.
const COMMON: &str = "a about all also am an and any are as at be been but by can could d did do does for from had has have he her \
    him his how i if in into is it its just ll m me my no not of on or our please re s she should so t tell than that the their \
    them then there these they this to us ve was we were what when where which who whom why will with would you your";

/// Of a script that is written without spaces. Hangul is among them, since its particles are joined to their words.
fn is_unspaced(letter: char) -> bool {
    is_ideograph(letter)
        || matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Folded. In a script without spaces, each letter is a word.
pub(crate) fn words(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    for piece in text.split_whitespace() {
        let folded = if piece.is_ascii() { piece.to_ascii_lowercase() } else { fold(piece) };
        for letter in folded.chars() {
            match letter {
                // Unicode does not take these for accented letters, but people who search do.
                'ø' => spaced.push('o'),
                'ł' => spaced.push('l'),
                'đ' => spaced.push('d'),
                'æ' => spaced.push_str("ae"),
                'œ' => spaced.push_str("oe"),
                '\u{ad}' => {}
                _ if !letter.is_alphanumeric() => spaced.push(' '),
                _ if is_unspaced(letter) => spaced.extend([' ', letter, ' ']),
                _ => spaced.push(letter),
            }
        }
        spaced.push(' ');
    }
    spaced.split_whitespace().map(|word| prefix(word, MAX_WORD_BYTES).into()).collect()
}

/// The stems of the words, and each pair of neighbouring letters in a script without spaces.
pub(crate) fn terms(text: &str) -> Vec<String> {
    let words = words(text);
    stems(words.iter()).chain(pairs(&words)).collect()
}

/// The terms that tell texts apart. There are none in a query of common words alone.
pub(crate) fn telling_terms(query: &str) -> Vec<String> {
    let words = words(query);
    let is_telling = |word: &&String| {
        let is_syllable = word.starts_with(|letter| is_unspaced(letter) && !is_ideograph(letter));
        !is_syllable && !COMMON.split(' ').any(|common| common == *word)
    };
    distinct(pairs(&words).chain(stems(words.iter().filter(is_telling))))
}

pub(crate) fn query_terms(query: &str) -> Vec<String> {
    Some(telling_terms(query)).filter(|telling| !telling.is_empty()).unwrap_or_else(|| distinct(terms(query)))
}

fn stems<'a>(words: impl Iterator<Item = &'a String>) -> impl Iterator<Item = String> {
    let stemmer = Stemmer::create(Algorithm::English);
    words.map(move |word| stemmer.stem(word).into_owned())
}

fn pairs(words: &[String]) -> impl Iterator<Item = String> {
    words.windows(2).filter(|pair| pair.iter().all(|word| word.starts_with(is_unspaced))).map(<[String]>::concat)
}

fn distinct(terms: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    terms.into_iter().filter(|term| seen.insert(term.clone())).take(MAX_QUERY_TERMS).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        query_terms(query).iter().any(|term| terms(text).contains(term))
    }

    #[test]
    fn a_word_is_found_however_it_is_typed() {
        for (query, text) in [
            ("ZURICH", "in Zürich."),
            ("lodz", "Łódź"),
            ("strasse", "die Straße"),
            ("\"holidays*\" AND (", "One holiday"),
            ("東京", "来月東京に行く"),
            ("猫", "我的猫很好"),
            ("서울", "서울에서 만나요"),
            ("ﾃﾞｰﾀ", "データの保存"),
            ("the who", "The Who played"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
        assert!(!finds("what is the fee", "This is the end") && !finds("私の車", "猫の名前") && !finds("?!", "?!"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn every_term_of_a_query_is_a_term_of_the_same_text(text in any::<String>()) {
            let indexed = terms(&text);
            prop_assert!(query_terms(&text).iter().all(|term| indexed.contains(term)));
        }
    }
}
