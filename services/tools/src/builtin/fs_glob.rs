//! Finds files by name.

use std::ops::ControlFlow;

use anyhow::{Context as _, ensure};
use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::FileReach,
};
use serde::Deserialize;

use crate::{
    files::{Files, is_missing},
    membrane::AdmittedCall,
    output::{Listing, add_note},
    tool::{Plan, Tool},
};

const MAX_PATTERN_BYTES: usize = 1024;

pub(super) struct FsGlob(pub(super) Files);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// Such as **/*.md
    pattern: String,
}

impl Tool for FsGlob {
    type Arguments = Arguments;
    const NAME: &str = "fs_glob";
    const DESCRIPTION: &str = "Find files by name.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;
    const READS: FileReach = FileReach::Path;

    async fn preview(&self, Arguments { pattern }: Arguments) -> anyhow::Result<Plan> {
        let work = self.0.look(move |visit| {
            visit.locate(Search::parse(&pattern)?.folder)?;
            Ok(format!("Find files named {pattern}").into())
        });
        work.await
    }

    async fn run(&self, call: &AdmittedCall, Arguments { pattern }: Arguments) -> anyhow::Result<ToolOutput> {
        let work = self.0.visit(call.stop(), move |visit| {
            let (search, mut listing) = (Search::parse(&pattern)?, Listing::default());
            let walked = visit.walk(&visit.locate(search.folder)?, search.levels, |entry| {
                if search.names.is_match(entry.relative) {
                    listing.push(&entry.shown());
                }
                if listing.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            let unread = match walked {
                Err(error) if is_missing(&error) => 0,
                walked => walked.with_context(|| format!("cannot search {:?}", search.folder))?,
            };
            let mut text = listing.finish("No file matches. `**/` looks in every folder.", "use a narrower pattern");
            if unread > 0 {
                add_note(&mut text, &format!("Folders that could not be read: {unread}."));
            }
            Ok(text)
        });
        work.await.map(ToolOutput::untrusted)
    }
}

/// A pattern, split so that the walk covers only the folders in which it can match.
struct Search<'a> {
    folder: &'a str,
    names: GlobSet,
    levels: usize,
}

impl<'a> Search<'a> {
    fn parse(pattern: &'a str) -> anyhow::Result<Self> {
        ensure!(pattern.len() <= MAX_PATTERN_BYTES, "a pattern can have at most {MAX_PATTERN_BYTES} bytes");
        let pattern = pattern.trim_end_matches('/');
        let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        let (folder, rest) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        // A set reports a pattern that is too complex, where a single matcher would panic.
        let names = GlobSet::builder().add(GlobBuilder::new(rest).literal_separator(true).build()?).build()?;
        let levels = if rest.contains("**") { usize::MAX } else { rest.split('/').count() };
        Ok(Self { folder, names, levels })
    }
}
