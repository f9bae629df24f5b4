//! Finding keys, card numbers, IBANs, email addresses and people's own patterns.

use std::{ops::Range, sync::LazyLock};

use regex::{Regex, RegexBuilder};
use schemas::{Problem, dlp::Detector, text};

const MAX_COMPILED_BYTES: usize = 2 << 20;

static CARD: LazyLock<Regex> = LazyLock::new(|| built_in(r"(?-u:\b)[2-6][0-9]{3}(?:[ \u{a0}-]?[0-9]{3,6}){2,4}"));
static IBAN: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?-u:\b)[A-Za-z]{2}[0-9]{2}(?:[ \u{a0}-]?[A-Za-z0-9]{4}){2,7}(?:[ \u{a0}-]?[A-Za-z0-9]{1,3})?")
});
static EMAIL: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"[\p{Latin}0-9._%+-]+(?:@|%40)[\p{Latin}0-9-]+(?:\.[\p{Latin}0-9-]+)*\.[A-Za-z]{2,}"));

fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

#[derive(Debug)]
pub(super) enum Finder {
    /// A key, between its first group and its group `keep`.
    Shape(Regex),
    Plain(Regex),
    /// The longest start of a match that ends with a word, and whose letters and digits pass the check.
    Checked(Regex, fn(&[u8]) -> bool),
}

pub(super) struct Found {
    /// All that it took to recognise it.
    pub(super) context: Range<usize>,
    pub(super) range: Range<usize>,
}

impl Finder {
    pub(super) fn of(detector: Detector) -> Vec<Self> {
        match detector {
            Detector::Secret => kit::telemetry::mask::sure_shapes().iter().cloned().map(Self::Shape).collect(),
            Detector::Card => vec![Self::Checked(CARD.clone(), is_card)],
            Detector::Iban => vec![Self::Checked(IBAN.clone(), is_iban)],
            Detector::Email => vec![Self::Plain(EMAIL.clone())],
        }
    }

    pub(super) fn custom(pattern: &str) -> Result<Self, Problem> {
        let refusal = |cause: &str| Problem::invalid(format!("the pattern {:?} {cause}", text::preview(pattern, 100)));
        let regex = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
            refusal(&format!("is not a regular expression: {}", error.to_string().lines().last().unwrap_or_default()))
        })?;
        if regex.is_match("") { Err(refusal("matches empty text")) } else { Ok(Self::Plain(regex)) }
    }

    /// The first match at or after `from`. What comes before it is context.
    pub(super) fn next(&self, text: &str, mut from: usize) -> Option<Found> {
        let whole = |range: Range<usize>| Found { context: range.clone(), range };
        while from < text.len() {
            let candidate = match self {
                Self::Shape(shape) => {
                    let groups = shape.captures_at(text, from)?;
                    let context = groups.get(0)?.range();
                    let end = groups.name("keep").map_or(context.end, |kept| kept.start());
                    return Some(Found { range: groups.get(1)?.end()..end, context });
                }
                Self::Plain(regex) | Self::Checked(regex, _) => regex.find_at(text, from)?.range(),
            };
            let end = match self {
                Self::Checked(_, check) => confirmed_end(text.as_bytes(), &candidate, *check),
                _ => Some(candidate.end).filter(|_| !candidate.is_empty()),
            };
            if let Some(end) = end {
                return Some(whole(candidate.start..end));
            }
            from = text.ceil_char_boundary(candidate.start + 1);
        }
        None
    }
}

fn confirmed_end(text: &[u8], candidate: &Range<usize>, check: fn(&[u8]) -> bool) -> Option<usize> {
    let is_decimals = matches!(text[..candidate.start], [.., b'0'..=b'9', b'.']);
    let ends_word =
        |&end: &usize| text[end - 1].is_ascii_alphanumeric() && !text.get(end).is_some_and(u8::is_ascii_alphanumeric);
    let passes = |&end: &usize| {
        check(&Vec::from_iter(text[candidate.start..end].iter().copied().filter(u8::is_ascii_alphanumeric)))
    };
    (candidate.start + 1..=candidate.end).rev().filter(ends_word).find(passes).filter(|_| !is_decimals)
}

/// Luhn's check.
fn is_card(digits: &[u8]) -> bool {
    let weighed =
        digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight);
    (13..=19).contains(&digits.len()) && weighed.map(|value| value / 10 + value % 10).sum::<u32>() % 10 == 0
}

/// ISO 7064's MOD 97-10, with the first four characters last.
fn is_iban(characters: &[u8]) -> bool {
    let values =
        characters.iter().skip(4).chain(characters.iter().take(4)).filter_map(|&it| char::from(it).to_digit(36));
    let remainder = values.fold(0, |sum, value| (sum * if value < 10 { 10 } else { 100 } + value) % 97);
    (15..=34).contains(&characters.len()) && remainder == 1
}
