//! Replaces a piece of a file.

use anyhow::{Context as _, ensure};
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::FileReach,
    tools::Escalation,
};
use serde::Deserialize;

use crate::{
    files::{
        Files, MAX_FILE_BYTES,
        text::{BOM, clean, read_whole},
        unified_diff,
    },
    membrane::AdmittedCall,
    tool::{Plan, Tool},
};

pub(super) struct FsEdit(pub(super) Files);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    /// Exact text that occurs once in the file
    old: String,
    new: String,
    /// Replace every occurrence
    all: Option<bool>,
}

impl Tool for FsEdit {
    type Arguments = Arguments;
    const NAME: &str = "fs_edit";
    const DESCRIPTION: &str = "Replace text in a file.";
    const TIER: Tier = Tier::Write;
    const IDEMPOTENT: bool = false;
    const READS: FileReach = FileReach::Path;

    fn escalations(&self) -> Vec<Escalation> {
        self.0.escalations()
    }

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        let work = self.0.look(move |visit| {
            let place = visit.locate_to_change(&arguments.path)?;
            let plan = visit.read(&place).and_then(read_whole).and_then(|before| {
                let (after, count) = edit(&before, &arguments)?;
                let diff = unified_diff(&place.shown, Some(&clean(&before)), &clean(&after));
                Ok(Plan { summary: format!("Edit {} in {}", place.shown, places(count)), diff: Some(diff) })
            });
            plan.with_context(|| format!("cannot edit {:?}", arguments.path))
        });
        work.await
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let admitted = call.clone();
        let work = self.0.visit(call.stop(), move |visit| {
            let place = visit.locate_to_change(&arguments.path)?;
            let edited = visit.update(&admitted, &place, |file| edit(&read_whole(file)?, &arguments));
            let count = edited.with_context(|| format!("cannot edit {:?}", arguments.path))?;
            Ok(format!("Edited {} in {}.", arguments.path, places(count)))
        });
        work.await.map(ToolOutput::report)
    }
}

fn places(count: usize) -> String {
    if count == 1 { "1 place".into() } else { format!("{count} places") }
}

/// Matches against the text as the model reads it, and keeps every byte outside the matches as it was saved.
/// Returns the new file and the number of matches.
fn edit(saved: &str, arguments: &Arguments) -> anyhow::Result<(String, usize)> {
    let (text, old, mut new) = (clean(saved), clean(&arguments.old), clean(&arguments.new));
    ensure!(!old.is_empty(), "`old` is empty; to write a whole file, use fs_write");
    ensure!(old != new, "`old` and `new` are the same");
    let first = text.find(&old).context("`old` is not in the file; read the file and copy the text exactly")?;
    // Counting matches would miss one that overlaps the first.
    ensure!(
        arguments.all == Some(true) || text.rfind(&old) == Some(first),
        "`old` is in the file more than once; add the text around it, or set `all` to true"
    );
    if saved.matches("\r\n").count() * 2 > saved.matches('\n').count() {
        new = new.replace('\n', "\r\n");
    }

    let mut rest = saved.strip_prefix(BOM).unwrap_or(saved);
    let mut edited = String::from(if rest.len() < saved.len() { BOM } else { "" });
    let (mut done, mut count) = (0, 0);
    for (start, _) in text.match_indices(&old) {
        let (kept, from_match) = split_saved(rest, start - done);
        edited.extend([kept, &new]);
        ensure!(edited.len() <= MAX_FILE_BYTES, "it would be larger than {} MiB", MAX_FILE_BYTES >> 20);
        rest = split_saved(from_match, old.len()).1;
        (done, count) = (start + old.len(), count + 1);
    }
    Ok((edited + rest, count))
}

/// Splits saved text after `length` bytes of its clean form, in which a CRLF is one byte.
fn split_saved(saved: &str, length: usize) -> (&str, &str) {
    let bytes = saved.as_bytes();
    saved.split_at((0..length).fold(0, |at, _| at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 }))
}
