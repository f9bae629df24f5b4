//! List prices as of 2026-12-26. docs/budgets.md names the sources.

use kit::config::Price;
use schemas::{Timestamp, money::Money};

use super::Rate;

/// Dollars for a million tokens: input, output, cached input, cache write.
type Dollars = [f64; 4];

enum When {
    Always,
    /// For a call with more input tokens than this.
    Above(u64),
    /// From this millisecond on.
    Since(i64),
}
use When::*;

type Line = (&'static [&'static str], When, Dollars);

const START_OF_2027: i64 = 1_798_761_600_000;

const MAKERS: [(&str, &[Line]); 4] = [
    ("https://api.openai.com", OPENAI),
    ("https://api.anthropic.com", ANTHROPIC),
    ("https://generativelanguage.googleapis.com", GOOGLE),
    ("https://api.groq.com", GROQ),
];

#[rustfmt::skip]
const OPENAI: &[Line] = &[
    (&["gpt-6.2-astra"],               Always,         [8.0, 40.0, 0.4, 10.0]),
    (&["gpt-6.2-astra"],               Above(272_000), [16.0, 60.0, 0.8, 20.0]),
    (&["gpt-6.2-sol", "gpt-6.1-sol"],  Always,         [2.0, 10.0, 0.1, 2.5]),
    (&["gpt-6.2-sol", "gpt-6.1-sol"],  Above(272_000), [4.0, 15.0, 0.2, 5.0]),
    (&["gpt-6.1-terra"],               Always,         [1.0, 5.0, 0.05, 1.25]),
    (&["gpt-6.1-terra"],               Above(272_000), [2.0, 7.5, 0.1, 2.5]),
    (&["gpt-6-astra"],                 Always,         [10.0, 50.0, 1.0, 12.5]),
    (&["gpt-6-astra"],                 Above(272_000), [20.0, 75.0, 2.0, 25.0]),
    (&["gpt-6-sol"],                   Always,         [2.0, 10.0, 0.2, 2.5]),
    (&["gpt-6-sol"],                   Above(272_000), [4.0, 15.0, 0.4, 5.0]),
    (&["gpt-6-luna"],                  Always,         [0.1, 0.5, 0.01, 0.125]),
    (&["gpt-6-luna"],                  Above(272_000), [0.2, 0.75, 0.02, 0.25]),
    (&["gpt-5.5"],                     Always,         [5.0, 30.0, 0.5, 5.0]),
    (&["gpt-5.5"],                     Above(272_000), [10.0, 45.0, 1.0, 10.0]),
    (&["gpt-5.4"],                     Always,         [2.5, 15.0, 0.25, 2.5]),
    (&["gpt-5.4"],                     Above(272_000), [5.0, 22.5, 0.5, 5.0]),
    (&["gpt-5.4-mini"],                Always,         [0.75, 4.5, 0.075, 0.75]),
    (&["gpt-5.4-nano"],                Always,         [0.2, 1.25, 0.02, 0.2]),
    (&["gpt-5.2"],                     Always,         [1.75, 14.0, 0.175, 1.75]),
    (&["gpt-5.1", "gpt-5"],            Always,         [1.25, 10.0, 0.125, 1.25]),
    (&["gpt-5-mini"],                  Always,         [0.25, 2.0, 0.025, 0.25]),
    (&["gpt-5-nano"],                  Always,         [0.05, 0.4, 0.005, 0.05]),
    (&["gpt-4.1"],                     Always,         [2.0, 8.0, 0.5, 2.0]),
    (&["gpt-4.1-mini"],                Always,         [0.4, 1.6, 0.1, 0.4]),
    (&["gpt-4o"],                      Always,         [2.5, 10.0, 1.25, 2.5]),
    (&["gpt-4o-mini"],                 Always,         [0.15, 0.6, 0.075, 0.15]),
    (&["text-embedding-3-large"],      Always,         [0.13, 0.0, 0.13, 0.13]),
    (&["text-embedding-3-small"],      Always,         [0.02, 0.0, 0.02, 0.02]),
    (&["text-embedding-ada-002"],      Always,         [0.1, 0.0, 0.1, 0.1]),
];

#[rustfmt::skip]
const ANTHROPIC: &[Line] = &[
    (&["claude-fable-5-2"],                        Always,         [8.0, 40.0, 0.2, 10.0]),
    (&["claude-fable-5-1"],                        Always,         [10.0, 50.0, 0.25, 12.5]),
    (&["claude-fable-5"],                          Always,         [10.0, 50.0, 1.0, 12.5]),
    (&["claude-opus-5-5"],                         Always,         [4.0, 20.0, 0.2, 5.0]),
    (&["claude-opus-5", "claude-opus-4-8"],        Always,         [5.0, 25.0, 0.5, 6.25]),
    (&["claude-opus-4-7", "claude-opus-4-6"],      Always,         [5.0, 25.0, 0.5, 6.25]),
    (&["claude-sonnet-5-5"],                       Always,         [2.0, 10.0, 0.1, 2.5]),
    (&["claude-sonnet-5"],                         Always,         [2.0, 10.0, 0.2, 2.5]),
    (&["claude-sonnet-4-6", "claude-sonnet-4-5"],  Always,         [3.0, 15.0, 0.3, 3.75]),
    (&["claude-haiku-5-5"],                        Always,         [0.1, 0.5, 0.01, 0.125]),
    (&["claude-haiku-5-5"],                        Above(100_000), [0.5, 2.5, 0.05, 0.625]),
    (&["claude-haiku-4-5"],                        Always,         [1.0, 5.0, 0.1, 1.25]),
];

const GEMINI_FLASH: &[&str] = &["gemini-3.8-flash", "gemini-3.7-flash", "gemini-3.6-flash"];

#[rustfmt::skip]
const GOOGLE: &[Line] = &[
    (GEMINI_FLASH,                 Always,               [0.75, 3.75, 0.075, 0.75]),
    (GEMINI_FLASH,                 Since(START_OF_2027), [1.5, 7.5, 0.15, 1.5]),
    (&["gemini-3.1-pro-preview"],  Always,               [2.0, 12.0, 0.2, 2.0]),
    (&["gemini-3.1-pro-preview"],  Above(200_000),       [4.0, 18.0, 0.4, 4.0]),
    (&["gemini-3.1-flash-lite"],   Always,               [0.25, 1.5, 0.025, 0.25]),
    (&["gemini-2.5-flash"],        Always,               [0.3, 2.5, 0.03, 0.3]),
    (&["gemini-2.5-flash-lite"],   Always,               [0.1, 0.4, 0.01, 0.1]),
    (&["gemini-embedding-2"],      Always,               [0.2, 0.0, 0.2, 0.2]),
    (&["gemini-embedding-001"],    Always,               [0.15, 0.0, 0.15, 0.15]),
];

#[rustfmt::skip]
const GROQ: &[Line] = &[
    (&["openai/gpt-oss-120b"],  Always, [0.33, 0.71, 0.17, 0.33]),
    (&["openai/gpt-oss-20b"],   Always, [0.17, 0.36, 0.09, 0.17]),
];

pub(super) fn rates(origin: &str, model: &str) -> Vec<Rate> {
    let lines = MAKERS.iter().filter(|maker| maker.0 == origin).flat_map(|maker| maker.1);
    lines.filter(|line| line.0.contains(&model)).map(rate).collect()
}

fn rate((_, when, dollars): &Line) -> Rate {
    let [input, output, cached, written] = dollars.map(|dollars| Money::from_nanos((dollars * 1e9).round() as u64));
    let price = Price { input, output, cached_input: Some(cached), cache_write: Some(written) };
    let always = Rate { price, above_tokens: None, since: Timestamp::default() };
    match *when {
        Always => always,
        Above(tokens) => Rate { above_tokens: Some(tokens), ..always },
        Since(millis) => Rate { since: Timestamp::from_millis(millis), ..always },
    }
}
