//! Finds lines in files.

use std::{io::Read, ops::ControlFlow};

use anyhow::{Context as _, ensure};
use regex::Regex;
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::FileReach,
    text::preview,
};
use serde::Deserialize;

use crate::{
    files::{
        Entry, Files, Kind, Place, Visit,
        text::{Lines, NOT_TEXT},
    },
    membrane::AdmittedCall,
    output::{Listing, add_note},
    tool::{Plan, Tool},
};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_LINE_BYTES: usize = 4 << 20;
const SHOWN_BYTES: usize = 400;

pub(super) struct FsGrep(pub(super) Files);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// Regular expression
    pattern: String,
    /// File or folder. Default: the working folder
    path: Option<String>,
}

impl Tool for FsGrep {
    type Arguments = Arguments;
    const NAME: &str = "fs_grep";
    const DESCRIPTION: &str = "Find lines in text files.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;
    const READS: FileReach = FileReach::Path;

    async fn preview(&self, Arguments { pattern, path }: Arguments) -> anyhow::Result<Plan> {
        let work = self.0.look(move |visit| {
            Search::new(&pattern)?;
            Ok(format!("Search {} for {pattern}", visit.locate(&path.unwrap_or_default())?.shown).into())
        });
        work.await
    }

    async fn run(&self, call: &AdmittedCall, Arguments { pattern, path }: Arguments) -> anyhow::Result<ToolOutput> {
        let path = path.unwrap_or_else(|| ".".into());
        let work = self.0.visit(call.stop(), move |visit| {
            let (search, place) = (Search::new(&pattern)?, visit.locate(&path)?);
            search.run(visit, &place).with_context(|| format!("cannot search {path:?}"))
        });
        work.await.map(ToolOutput::untrusted)
    }
}

struct Search {
    pattern: Regex,
    matches: Listing,
}

impl Search {
    fn new(pattern: &str) -> anyhow::Result<Self> {
        ensure!(pattern.len() <= MAX_PATTERN_BYTES, "a pattern can have at most {MAX_PATTERN_BYTES} bytes");
        Ok(Self { pattern: Regex::new(pattern)?, matches: Listing::default() })
    }

    fn run(mut self, visit: &Visit, place: &Place) -> anyhow::Result<String> {
        let mut passed_over = 0;
        if visit.is_folder(place)? {
            let unread_folders = visit.walk(place, usize::MAX, |entry: &Entry| {
                if entry.kind == Kind::File && entry.read().and_then(|file| self.file(&entry.shown(), file)).is_err() {
                    passed_over += 1;
                }
                if self.matches.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            passed_over += unread_folders;
        } else {
            self.file(&place.shown, visit.read(place)?)?;
        }
        let mut text = self.matches.finish("No line matches.", "use a narrower pattern or path");
        if passed_over > 0 {
            let note = format!("Files or folders passed over as unreadable or not UTF-8 text: {passed_over}.");
            add_note(&mut text, &note);
        }
        Ok(text)
    }

    fn file(&mut self, name: &str, file: impl Read) -> anyhow::Result<()> {
        let (mut lines, mut number) = (Lines::new(file)?, 0u64);
        while !lines.at_end()? && !self.matches.is_full() {
            number += 1;
            let line = lines.next(MAX_LINE_BYTES)?;
            let text = line.text.with_context(|| format!("line {number} is {NOT_TEXT}"))?.trim_end_matches('\n');
            ensure!(!line.is_cut, "line {number} is longer than {} MiB", MAX_LINE_BYTES >> 20);
            if let Some(found) = self.pattern.find(text) {
                self.matches.push(&format!("{name}:{number}:{}", excerpt(text, found.start())));
            }
        }
        Ok(())
    }
}

/// The whole of a short line, or the part of a long one that holds the match.
fn excerpt(line: &str, found_at: usize) -> String {
    let start = if line.len() <= SHOWN_BYTES { 0 } else { found_at.saturating_sub(SHOWN_BYTES / 4) };
    let (before, rest) = line.split_at(line.floor_char_boundary(start));
    format!("{}{}", if before.is_empty() { "" } else { "…" }, preview(rest, SHOWN_BYTES))
}
