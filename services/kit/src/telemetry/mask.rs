//! Hiding what looks like a key. It goes by shape, so it also covers keys that Chancery was never told of.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

const MASK: &str = "[masked]";

/// How the name of a secret ends.
const NAME: &str = r"(?:api[_-]?key|(?:access|account|private|secret)[_-]?key|secret|passw(?:or)?d|token)";

/// Each pattern keeps its first group, and hides the rest of its match.
static SHAPES: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    // The start of a word, also after an escape such as `\n` or `%20`.
    let start = r"(?-u:\b|\\[nrt]|%[0-9A-Fa-f]{2}|_)";
    let prefix =
        r"chy_|sk-|[sr]k_(?:live|test)_|gsk_|xai-|hf_|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|xapp-|AIza|tvly-";
    let (aws, jwt) = (r"A[KS]IA[A-Z0-9]{16}", r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*)?");
    [
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\z)".into(),
        format!(r"({start})(?:(?:{prefix})[A-Za-z0-9_-]{{16,}}|{aws}|{jwt})"),
        r#"(?i-u:(bearer +|authorization\\?"?: *\\?"?basic +))[A-Za-z0-9._~+/=-]{12,}"#.into(),
        r#"(://[^\s/:@"]*:)[^\s/@"]+(?<keep>@)"#.into(),
        format!(r#"(?i-u:({NAME}\\?["']? *[:=] *\\?["']))[^"'\\\n]+"#),
        format!(r#"(?i-u:({NAME}=|[?&](?:key|sig|signature|x-amz-signature)=))[^\s"'\\&,;]+"#),
    ]
    .map(|shape: String| Regex::new(&shape).expect("the patterns are valid"))
});

/// In prose a colon follows these words too, as in "unexpected token: found", so the value must be long.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"(?i-u:({NAME}: *))[A-Za-z0-9._~+/=-]{{16,}}")).expect("the pattern is valid")
});

static FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i-u)(?:{NAME}|^authorization|cookie)$")).expect("the pattern is valid"));

/// The shapes that are seldom anything but a key. A match's first group, and its group `keep`, are not the key.
pub fn sure_shapes() -> &'static [Regex] {
    &SHAPES[..4]
}

pub fn text(text: &str) -> Cow<'_, str> {
    let mut masked = Cow::Borrowed(text);
    for shape in SHAPES.iter().chain([&*HEADER]) {
        if shape.is_match(&masked) {
            masked = shape.replace_all(&masked, format!("${{1}}{MASK}${{keep}}")).into_owned().into();
        }
    }
    masked
}

/// Masks each text, and the whole of a field that is named like a secret.
pub(crate) fn tree(value: &mut Value) {
    match value {
        Value::String(plain) => {
            if let Cow::Owned(masked) = text(plain) {
                *plain = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(tree),
        Value::Object(fields) => {
            for (name, field) in fields {
                if field.is_string() && FIELD.is_match(name) { *field = MASK.into() } else { tree(field) }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};
    use schemas::{CallId, Digest, TaskId};
    use serde_json::json;

    use super::*;

    /// With `§` for the key.
    const SETTINGS: &[&str] = &[
        "chy_§",
        "sk-ant-api03-§",
        "OPENAI_sk-§",
        "ghp_§",
        "xoxb-12-§",
        "eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.§",
        "Authorization: Bearer §",
        "authorization: Basic §",
        "X-Api-Key: §",
        "postgres://me:§@localhost/db",
        "https://localhost/?q=1&key=§",
        "AWS_SECRET_ACCESS_KEY=§",
        "{\"password\": \"two words §\"}",
        "-----BEGIN EC PRIVATE KEY-----\n§\n-----END EC PRIVATE KEY-----",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_key_is_hidden_wherever_it_stands_and_its_surroundings_stay(
            key in "[A-Za-z0-9]{20,64}",
            setting in select(SETTINGS),
            before in "[a-zé€ ]{0,12}[ \n\t(=:\"]",
            after in "[ \n\"][a-zé€ ]{0,12}",
        ) {
            let line = format!("start {before}{}{after} end", setting.replace('§', &key));
            for line in [format!("{line:?}"), line] {
                let masked = text(&line);
                let stays = |piece: &[u8]| masked.contains(str::from_utf8(piece).unwrap());
                prop_assert!(!key.as_bytes().windows(12).any(stays), "{masked}");
                prop_assert!(masked.contains("start ") && masked.contains(" end"), "{masked}");
                prop_assert_eq!(text(&masked), &*masked);
            }
        }

        #[test]
        fn ids_and_digests_stay(seed in ".*") {
            let line = format!("{} {} {}", TaskId::derive(&[&seed]), CallId::derive(&[&seed]), Digest::of(&seed));
            prop_assert_eq!(text(&line), &*line);
        }
    }

    #[test]
    fn ordinary_messages_stay() {
        for line in [
            "the task-that-has-a-very-long-name ended",
            "unexpected token: found `}`",
            "the Authorization header holds no bearer key",
            "max_tokens=4096 at http://localhost:8080/v1?user=me@example.com",
        ] {
            assert_eq!(text(line), line);
        }
    }

    #[test]
    fn a_field_is_masked_by_its_name() {
        let mut fields = json!({"headers": [{"Cookie": "a"}], "db_password": "b", "input_tokens": "3", "path": "c"});
        tree(&mut fields);
        assert_eq!(
            fields,
            json!({"headers": [{"Cookie": MASK}], "db_password": MASK, "input_tokens": "3", "path": "c"})
        );
    }
}
