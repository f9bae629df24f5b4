use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::{fuzz::ink, *};

const BITS: &[&str] = &[
    "word ",
    "€",
    "😀",
    "a",
    "\n",
    "\n\n",
    "**",
    "*",
    "_",
    "`",
    "```\n",
    "```rust\n",
    "~~",
    "> ",
    "- ",
    "1. ",
    "# ",
    "<b>",
    "&",
    "\\",
    "[label](https://example.org/a_b?c=1&d)",
    "https://example.org/x_y ",
    "| a | b |\n|---|---|\n| 1 | 2 |\n",
    "---\n",
    "    ",
    "\"",
    "\u{1}",
    "@everyone ",
];

fn markdown(most_repeats: usize) -> impl Strategy<Value = String> {
    let stretch = (select(BITS), prop_oneof![9 => 1..3_usize, 1 => 1..most_repeats]);
    prop::collection::vec(stretch.prop_map(|(bit, times)| bit.repeat(times)), 0..60).prop_map(|bits| bits.concat())
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(200))]
    #[test]
    fn any_limit_is_kept_and_no_text_or_style_is_lost(text in markdown(40), limit in 160..400_usize) {
        let (prose, fits) = (Prose::parse(&text), |piece: &Prose| piece.html().len() <= limit);
        let pieces: Vec<_> = prose.split(fits).collect();
        prop_assert!(pieces.iter().all(|piece| fits(piece) && !piece.is_blank()));
        prop_assert_eq!(ink(&pieces), ink([&prose]));
    }
}

proptest! {
    #![proptest_config(config(12))]
    #[test]
    fn no_platform_is_sent_a_piece_past_its_limit(text in markdown(900)) {
        fuzz::split_answer(&text);
    }
}

#[test]
fn what_no_platform_has_becomes_plain_lines() {
    let markdown = "# Plan\nFirst:\n\n3. a\n   - [x] b\n4. c\n\n---\n| name | n |\n|-|-|\n| 日本 | 10 |\n\n![chart](https://a.org/c) [x](javascript:y)";
    let plain = "Plan\n\nFirst:\n\n3. a\n\u{2003}• ☑ b\n4. c\n\n———\n\nname | n\n日本 | 10\n\nchart (https://a.org/c) x (javascript:y)";
    assert_eq!(Prose::parse(markdown).plain(), plain);
}

#[test]
fn markup_in_an_answer_stays_text() {
    let html = Prose::parse("<img src=x> **a & b**\n\n```\"><i>\n</code>\n```").html();
    assert_eq!(html, "<p>&lt;img src=x&gt; <strong>a &amp; b</strong></p><pre><code>&lt;/code&gt;</code></pre>");
}

#[test]
fn a_cut_falls_between_paragraphs_where_it_can() {
    let prose = Prose::parse("one two three four\n\nfive six\nseven");
    let pieces: Vec<_> = prose.split(|piece| piece.plain().len() <= 30).map(|piece| piece.plain()).collect();
    assert_eq!(pieces, ["one two three four", "five six\nseven"]);
}

#[test]
fn what_markdown_would_drop_is_shown() {
    let plain =
        Prose::parse("| a | b |\n|-|-|\n| `x | y` | union |\n\nSee [it][1].\n\n[1]: http://a/\n[ERROR]: timeout")
            .plain();
    assert!(
        plain.contains("| `x | y` | union |") && plain.ends_with("See it (http://a/).\n\n[ERROR]: timeout"),
        "{plain}"
    );
}
