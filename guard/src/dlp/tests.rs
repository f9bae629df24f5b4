use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use schemas::containment::Safeguards;
use serde_json::json;

use super::*;

const KEY_BLOCK: &str = "-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----";

fn scanner(action: &str) -> Scanner {
    let mut rules = ["secret", "card", "iban", "email"].map(|it| json!({"detector": it, "action": action})).to_vec();
    rules.push(json!({"name": "case", "pattern": r"\bCASE-\d+", "action": action}));
    let row = json!({"name": "dlp", "version": 1, "scope": "org", "kind": "dlp", "configuration": {"rules": rules},
                     "author": "owner", "created_at": "2027-01-01T00:00:00Z", "removed": false});
    let safeguards = Safeguards { policies: vec![serde_json::from_value(row).unwrap()], ..Safeguards::default() };
    Guard::new(safeguards).unwrap().scanner(&Setting::default(), DlpStage::Answer)
}

fn cleaned(scanner: &Scanner, text: &str) -> String {
    let mut text = text.to_owned();
    scanner.clean(&mut text);
    text
}

#[test]
fn each_detector_finds_its_kind_as_people_write_it() {
    let scanner = scanner("redact");
    for (text, clean) in [
        ("pay 4111 1111 1111 1111.", "pay [redacted: card]."),
        ("4111-1111-1111-1111 123", "[redacted: card] 123"),
        ("2026 4111111111111111", "2026 [redacted: card]"),
        ("amex 3782 822463 10005", "amex [redacted: card]"),
        ("DE89 3704 0044 0532 0130 00 and more", "[redacted: iban] and more"),
        ("iban:gb82west12345698765432,", "iban:[redacted: iban],"),
        ("BE68 5390 0754 7034 from then", "[redacted: iban] from then"),
        ("<jörg.x+a@mail.example.org>", "<[redacted: email]>"),
        ("?to=ann%40example.org", "?to=[redacted: email]"),
        ("KEY=sk-abcdefghijklmnopqrstuv;", "KEY=[redacted: secret];"),
        ("Bearer abcdef0123456789", "Bearer [redacted: secret]"),
        ("postgres://me:hunter2@db/x", "postgres://me:[redacted: secret]@db/x"),
        (KEY_BLOCK, "[redacted: secret]"),
        ("see CASE-17", "see [redacted: case]"),
    ] {
        assert_eq!(cleaned(&scanner, text), clean);
        assert!(scanner.clean(&mut clean.to_owned()).is_empty(), "{clean}");
    }
}

#[test]
fn what_only_looks_alike_is_left() {
    let scanner = scanner("redact");
    for text in [
        "4111 1111 1111 1112",
        "0.4111111111111111",
        "ab4111111111111111",
        "DE88370400440532013000",
        "a@b",
        "task-list",
    ] {
        assert_eq!(cleaned(&scanner, text), text);
    }
}

#[test]
fn a_tree_is_searched_in_its_names_and_numbers_and_a_flag_changes_nothing() {
    let tree = json!({"a@example.org": [4_111_111_111_111_111_u64, "CASE-1 CASE-2", 7]});
    let (mut redacted, mut flagged, mut hits) = (tree.clone(), tree.clone(), Hits::default());
    scanner("redact").clean_tree(&mut redacted, &mut Hits::default());
    assert_eq!(redacted, json!({"[redacted: email]": ["[redacted: card]", "[redacted: case] [redacted: case]", 7]}));
    scanner("flag").clean_tree(&mut flagged, &mut hits);
    assert_eq!(flagged, tree);
    assert_eq!(
        Vec::from_iter(hits.0.iter().map(|hit| (&*hit.name, hit.count))),
        [("email", 1), ("card", 1), ("case", 2)]
    );
}

fn texts() -> impl Strategy<Value = String> {
    let long_token = format!("eyJhbGciOiJIUzI1NiJ9.{}.c2ln", "e".repeat(700));
    let long_block = KEY_BLOCK.replace("MIIB", &"MIIB\n".repeat(150));
    let words =
        ["4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "ann@example.org", "CASE-12", "Bearer abcdef0123456789"];
    let mut words = words.map(String::from).to_vec();
    words.extend([long_token, long_block, "€".repeat(90), "word ".repeat(40), "12".into()]);
    prop::collection::vec(select(words), 0..10).prop_map(|words| words.join(", "))
}

fn streamed(scanner: &Scanner, text: &str, size: usize) -> String {
    let mut sieve = Sieve::new(scanner);
    let shown: String =
        Vec::from_iter(text.chars()).chunks(size).map(|piece| sieve.push(piece.iter().collect())).collect();
    shown + &sieve.finish()
}

#[test]
fn however_a_stream_is_cut_it_shows_what_the_whole_text_would() {
    let (redacting, blocking) = (scanner("redact"), scanner("block"));
    let config =
        ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() };
    proptest!(config, |(text in texts(), size in 3..400_usize)| {
        let whole = cleaned(&redacting, &text);
        prop_assert_eq!(&streamed(&redacting, &text, size), &whole);
        let before_any_match = whole.split("[redacted").next().unwrap();
        prop_assert!(before_any_match.starts_with(&streamed(&blocking, &text, size)));
    });
}
