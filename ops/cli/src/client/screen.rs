//! Writing to a person. `anstream` drops the colours off a terminal and under `NO_COLOR`.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use clap::builder::styling::{AnsiColor, Style};
use schemas::{Timestamp, text::escape_controls};
use serde::Serialize;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GOOD: Style = AnsiColor::Green.on_default();
pub(super) const BAD: Style = AnsiColor::Red.on_default();
pub(super) const WAITING: Style = AnsiColor::Yellow.on_default();
pub(super) const ACCENT: Style = AnsiColor::Cyan.on_default();

pub(super) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Outside text that must stay on one line, so that it cannot pass for a line of ours.
pub(super) fn line(text: impl Display) -> String {
    escape_controls(&text.to_string()).replace('\n', "\\n").replace('\t', "\\t")
}

/// Writes a result to standard output.
pub(super) fn print(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// Writes to standard error. Losing progress is no reason to stop following a task.
pub(super) fn tell(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub(super) fn note(style: Style, text: impl Display) {
    tell(&format!("{}\n", paint(style, text)));
}

pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(print(&format!("{}\n", escape_json(&serde_json::to_string_pretty(value)?)))?)
}

/// JSON may hold C1 controls and direction marks unescaped. This spells them out, and the value stays the same.
fn escape_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        let mut bytes = [0; 4];
        let text = &*character.encode_utf8(&mut bytes);
        if character < '\x7f' || escape_controls(text) == text {
            shown.push(character);
        } else {
            shown.extend(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    shown
}

/// Such as `3m ago` or `in 9m`.
pub(super) fn relative(at: Timestamp, now: Timestamp) -> String {
    if at > now { format!("in {}", span(at.since(now))) } else { format!("{} ago", span(now.since(at))) }
}

fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_value_and_loses_its_tricks() {
        let text = "é\x1b[2K\u{7f}\u{9b}\u{202e}\u{e0041}\n";
        let shown = escape_json(&serde_json::to_string(text).unwrap());
        assert_eq!(escape_controls(&shown), shown);
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
    }

    #[test]
    fn times_read_both_ways() {
        let at = |seconds: i64| Timestamp::from_millis(seconds * 1000);
        assert_eq!(relative(at(0), at(59)), "59s ago");
        assert_eq!(relative(at(599), at(0)), "in 9m");
        assert_eq!(relative(at(0), at(3 * 86_400)), "3d ago");
    }
}
