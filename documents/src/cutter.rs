//! Cutting a document into extracts. None crosses a heading or a page, and a paragraph stays whole if it fits.

use anyhow::ensure;
use schemas::{
    knowledge::Extract,
    text::{one_line, prefix, preview},
};
use serde::{Deserialize, Serialize};

use crate::{Content, content::Kind, docx, html, markdown, pdf, table};

/// About what the local embedder reads of a text.
const EXTRACT_BYTES: usize = 1000;
const HEADING_BYTES: usize = 200;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extracts {
    pub extracts: Vec<Extract>,
    /// What part of the document could not be read.
    pub remark: Option<String>,
}

impl Extracts {
    pub(crate) fn of(content: Content) -> anyhow::Result<Self> {
        ensure!(!content.bytes.is_empty(), "it is empty");
        let mut cutter = Cutter::default();
        match content.kind()? {
            Kind::Text => cutter.paragraphs(&content.exact_text()?),
            Kind::Markdown => markdown::cut(&content.exact_text()?, &mut cutter),
            Kind::Html => {
                let page = html::as_declared(content);
                markdown::cut(&html::convert(&page.exact_text()?, &page.url, "")?, &mut cutter);
            }
            Kind::Pdf => pdf::cut(&content.bytes, &mut cutter)?,
            Kind::Docx => docx::cut(&content.bytes, &mut cutter)?,
            Kind::Table => table::cut(&content.exact_text()?, &mut cutter)?,
        }
        cutter.end_section(0);
        ensure!(!cutter.done.extracts.is_empty(), "it holds no text");
        Ok(cutter.done)
    }
}

#[derive(Default)]
pub(crate) struct Cutter {
    done: Extracts,
    open: Extract,
    /// Each heading that is in force, after its level.
    outline: Vec<(usize, String)>,
    page: Option<u32>,
    /// No extract has the latest heading yet.
    is_heading_bare: bool,
}

impl Cutter {
    pub(crate) fn heading(&mut self, level: usize, title: &str) {
        let title = one_line(title);
        if title.is_empty() || title.len() > HEADING_BYTES {
            return self.paragraph(&title);
        }
        self.end_section(level);
        self.outline.retain(|(outer, _)| *outer < level);
        self.outline.push((level, title));
        self.is_heading_bare = true;
    }

    pub(crate) fn page(&mut self, number: u32) {
        self.close();
        self.page = Some(number);
    }

    /// Text in which an empty line ends a paragraph.
    pub(crate) fn paragraphs(&mut self, text: &str) {
        let lines: Vec<_> = text.lines().collect();
        lines.split(|line| line.trim().is_empty()).for_each(|paragraph| self.paragraph(&paragraph.join("\n")));
    }

    pub(crate) fn paragraph(&mut self, text: &str) {
        self.add(&text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n"), None);
    }

    pub(crate) fn row(&mut self, number: u32, text: &str) {
        self.add(text, Some(number));
    }

    pub(crate) fn remark(&mut self, remark: String) {
        self.done.remark = Some(preview(&remark, 500));
    }

    fn add(&mut self, text: &str, row: Option<u32>) {
        let gap = if row.is_some() { "\n" } else { "\n\n" };
        for piece in pieces(text, EXTRACT_BYTES) {
            if self.open.text.len() + gap.len() + piece.len() > EXTRACT_BYTES {
                self.close();
            }
            self.open.text.extend([if self.open.text.is_empty() { "" } else { gap }, piece]);
            self.open.rows = row.map(|row| [self.open.rows.map_or(row, |[first, _]| first), row]);
            self.is_heading_bare = false;
        }
    }

    /// A heading with nothing beneath it stands as its own text, or it would be lost.
    fn end_section(&mut self, next_level: usize) {
        if let Some((_, title)) = self.outline.last().filter(|(level, _)| self.is_heading_bare && *level >= next_level)
        {
            self.add(&title.clone(), None);
        }
        self.close();
    }

    fn close(&mut self) {
        if !self.open.text.is_empty() {
            let headings = self.outline.iter().map(|(_, title)| title.clone()).collect();
            self.done.extracts.push(Extract { headings, page: self.page, ..std::mem::take(&mut self.open) });
        }
    }
}

/// Parts of at most `max_bytes`, which must be 4 or more. Each ends with a sentence, a line or a word if it can.
pub fn pieces(text: &str, max_bytes: usize) -> impl Iterator<Item = &str> {
    const ENDS: [&[&str]; 3] = [&[". ", ".\n", "? ", "! ", "。", "？", "！"], &["\n"], &[" "]];
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let most = prefix(rest, max_bytes);
        let last = |marks: &&[&str]| {
            let ends = marks.iter().filter_map(|mark| Some(most.rfind(mark)? + mark.len()));
            ends.max().filter(|&end| end > max_bytes / 2)
        };
        let end = if most.len() == rest.len() { None } else { ENDS.iter().find_map(last) };
        let (piece, after) = rest.split_at(end.unwrap_or(most.len()));
        rest = after.trim_start();
        (!piece.is_empty()).then(|| piece.trim_end())
    })
}

#[cfg(test)]
mod tests;
