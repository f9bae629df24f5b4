//! Lists a folder.

use std::ops::ControlFlow;

use anyhow::Context as _;
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::FileReach,
};
use serde::Deserialize;

use crate::{
    files::Files,
    membrane::AdmittedCall,
    output::{Listing, add_note},
    tool::{Plan, Tool},
};

pub(super) struct FsList(pub(super) Files);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// Default: the working folder
    path: Option<String>,
}

impl Tool for FsList {
    type Arguments = Arguments;
    const NAME: &str = "fs_list";
    const DESCRIPTION: &str = "List a folder.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;
    const READS: FileReach = FileReach::Path;

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        let path = arguments.path.unwrap_or_default();
        self.0.look(move |visit| Ok(format!("List {}", visit.locate(&path)?.shown).into())).await
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let (path, files) = (arguments.path.unwrap_or_else(|| ".".into()), self.0.clone());
        let work = self.0.visit(call.stop(), move |visit| {
            let (place, mut listing) = (visit.locate(&path)?, Listing::default());
            let walked = visit.walk(&place, 1, |entry| {
                listing.push(&entry.shown());
                if listing.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            walked.with_context(|| format!("cannot list {path:?}"))?;
            let mut text = listing.finish("The folder is empty.", "call fs_glob with the start of a name and `*`");
            if let (".", [_, others @ ..]) = (place.shown.as_str(), files.roots())
                && !others.is_empty()
            {
                add_note(&mut text, &format!("Tools may also use {others:?}."));
            }
            Ok(text)
        });
        work.await.map(ToolOutput::untrusted)
    }
}
