//! Text with its formatting beside it, and not inside it. Markdown is parsed into this once. It can then be cut anywhere,
//! and each piece rendered alone: a span or a code block that a cut falls in is simply in both.

#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod html;
mod parse;
mod split;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prose(Vec<Run>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub(crate) text: String,
    pub(crate) style: Style,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Style {
    pub(crate) bold: bool,
    pub(crate) italic: bool,
    pub(crate) struck: bool,
    pub(crate) code: bool,
    pub(crate) link: Option<String>,
    pub(crate) frame: Frame,
}

/// What sets lines apart from those around them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Frame {
    #[default]
    None,
    Quote,
    /// With its language, which may be empty.
    Code(String),
}

impl Prose {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn text(self, text: impl AsRef<str>) -> Self {
        self.with(text.as_ref(), &Style::default())
    }

    pub(crate) fn bold(self, text: &str) -> Self {
        self.with(text, &Style { bold: true, ..Style::default() })
    }

    pub(crate) fn code(self, text: impl AsRef<str>) -> Self {
        self.with(text.as_ref(), &Style { code: true, ..Style::default() })
    }

    pub(crate) fn block(self, language: &str, text: impl AsRef<str>) -> Self {
        self.with(
            text.as_ref().trim_end_matches('\n'),
            &Style { frame: Frame::Code(language.into()), ..Style::default() },
        )
    }

    pub(crate) fn then(self, more: Self) -> Self {
        more.0.iter().fold(self, |prose, run| prose.with(&run.text, &run.style))
    }

    fn with(mut self, text: &str, style: &Style) -> Self {
        self.push(text, style);
        self
    }

    fn push(&mut self, text: &str, style: &Style) {
        match self.0.last_mut() {
            Some(last) if last.style == *style => last.text.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Run { text: text.into(), style: style.clone() }),
        }
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.0
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.0.iter().all(|run| run.text.trim().is_empty())
    }

    /// With no formatting, and each link's address spelt out.
    pub(crate) fn plain(&self) -> String {
        let spelt = |run: &Run| match &run.style.link {
            Some(url) if *url != run.text => format!("{} ({url})", run.text),
            _ => run.text.clone(),
        };
        self.0.iter().map(spelt).collect()
    }

    /// For the platforms on which a frame brings its own line breaks.
    pub(crate) fn sections(&self) -> impl Iterator<Item = (&Frame, Self)> {
        let sections = self.0.chunk_by(|one, next| one.style.frame == next.style.frame);
        sections.map(|runs| (&runs[0].style.frame, Self(runs.into()).trimmed())).filter(|(_, it)| !it.0.is_empty())
    }

    /// Without the line breaks at its ends. Spaces stay, since they may be a code line's indent.
    fn trimmed(mut self) -> Self {
        let has_more = |run: &Run| run.text.contains(|letter| letter != '\n');
        self.0.truncate(self.0.iter().rposition(has_more).map_or(0, |last| last + 1));
        self.0.drain(..self.0.iter().position(has_more).unwrap_or(0));
        if let Some(first) = self.0.first_mut() {
            first.text = first.text.trim_start_matches('\n').into();
        }
        if let Some(last) = self.0.last_mut() {
            last.text.truncate(last.text.trim_end_matches('\n').len());
        }
        self
    }
}

/// As Telegram, Discord and Teams count, or more.
pub(crate) fn utf16_units(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}
