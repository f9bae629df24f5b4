//! The data perimeter, as one call meets it: the labels of what it reads, and what becomes of its result.

use std::sync::Arc;

use guard::{Destination, Guard, dlp::Hits};
use schemas::{
    call::{ToolCall, ToolOutput},
    dlp::DlpStage,
    perimeter::{FileReach, Labels},
    policy::Setting,
    receipts::Decision,
};

use crate::{files::Files, screening::Screen};

#[derive(Clone, Default)]
pub(crate) struct Perimeter {
    guard: Arc<Guard>,
    pub(super) setting: Setting,
    /// Of what the call can read.
    own: Labels,
    /// Those and the session's.
    all: Labels,
}

impl Perimeter {
    pub(crate) fn new(guard: Arc<Guard>, setting: Setting, call: &ToolCall, reads: FileReach, files: &Files) -> Self {
        let from = (reads == FileReach::Path).then(|| call.arguments["path"].as_str().unwrap_or("."));
        let read =
            guard.folders(&setting).filter(|(folder, _)| reads != FileReach::Nothing && files.reaches(from, folder));
        let own: Labels =
            read.map(|(_, label)| label.clone()).chain(guard.labels_of_tool(&setting, &call.tool)).collect();
        Self { all: &own | &call.exposure.labels, own, guard, setting }
    }

    /// Of anything that the call makes.
    pub(crate) fn labels(&self) -> &Labels {
        &self.all
    }

    /// Why a redirect may not lead to a host. The gate has judged only the first.
    pub(crate) fn objection_to(&self, host: &str) -> Option<String> {
        let mut ceilings = self.guard.ceilings(&self.setting, Destination::Host(Some(host)), &self.all);
        let denied =
            self.guard.host(&self.setting, Some(host)).or_else(|| ceilings.find(|it| it.decision == Decision::Deny));
        denied.map(|finding| finding.reason)
    }

    /// Labels, cleans and screens a result before any of it is stored.
    pub(crate) fn inspect(&self, screen: &dyn Screen, mut output: ToolOutput) -> (ToolOutput, Hits) {
        let hits = self.guard.scanner(&self.setting, DlpStage::Result).clean(&mut output.text);
        if let Err(blocked) = hits.require_passable("The call ran, but its result") {
            output.text = blocked.detail;
            output.is_error = true;
        }
        let suspicion = output.tainted.then(|| screen.suspicion(&output.text)).flatten();
        (ToolOutput { labels: self.own.clone(), suspicion, ..output }, hits)
    }
}
