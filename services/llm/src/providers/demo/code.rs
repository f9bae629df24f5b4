//! The demo's phrases for running code. Quotes and full stops belong to the code, so it is passed on as typed.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

const CHART: &str = include_str!("chart.py");

static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
    let phrase = r#"(?isx) ^\s* (?:please,?\s+)? (?:
          (?:run\s+)? python: \s* (?<python>.+)
        | (?: (?:run\s+)? lua: \s* | (?:calculate|compute) :?\s+ ) (?<lua>.+)
        | (?:run|execute) :?\s+ (?<shell>.+)
        | (?:chart|plot)\b .*? (?:
              Attached\s (?<attached>\S+): [^\n]+ \.csv\s\(
            | ["'`] (?<quoted>[^"'`\n]+\.csv) ["'`]
            | (?<csv>[^\s"'`]+\.csv)
        )
    )"#;
    Regex::new(phrase).expect("a valid phrase")
});

pub(super) fn understand(prompt: &str) -> Option<(&'static str, Value)> {
    let found = PHRASE.captures(prompt)?;
    let part = |name| {
        let text = found.name(name)?.as_str().trim();
        Some(text.strip_prefix('`').and_then(|text| text.strip_suffix('`')).unwrap_or(text))
    };
    part("python")
        .map(|code| ("run_python", json!({"code": code})))
        .or_else(|| part("lua").map(|code| ("run_lua", json!({"code": code}))))
        .or_else(|| part("shell").map(|command| ("shell", json!({"command": command}))))
        .or_else(|| {
            let file = ["attached", "quoted", "csv"].into_iter().find_map(part)?;
            Some(("run_python", json!({"code": CHART, "inputs": [file]})))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_passed_on_as_typed() {
        for (prompt, tool, arguments) in [
            ("Run ls .", "shell", json!({"command": "ls ."})),
            ("please run `echo \"hi!\"`\n", "shell", json!({"command": "echo \"hi!\""})),
            ("Run python3 -V", "shell", json!({"command": "python3 -V"})),
            ("Run Python: print('a')", "run_python", json!({"code": "print('a')"})),
            ("Calculate 2^10", "run_lua", json!({"code": "2^10"})),
            ("Chart the file \"a/b.CSV\".", "run_python", json!({"code": CHART, "inputs": ["a/b.CSV"]})),
            ("Plot 'Q1 sales.csv'", "run_python", json!({"code": CHART, "inputs": ["Q1 sales.csv"]})),
            (
                "Chart this\nAttached art_1: Q1 sales.csv (text/csv, 9 bytes)",
                "run_python",
                json!({"code": CHART, "inputs": ["art_1"]}),
            ),
        ] {
            assert_eq!(understand(prompt), Some((tool, arguments)));
        }
        assert_eq!(understand("Running late"), None);
    }
}
