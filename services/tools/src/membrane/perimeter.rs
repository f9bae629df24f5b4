//! The data perimeter, as one call meets it: the labels of what it reads, and what becomes of its result.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use guard::{Destination, Guard, dlp::Hits};
use schemas::{
    call::{ToolCall, ToolOutput},
    dlp::DlpStage,
    perimeter::{Exposure, FileReach, Labels},
    policy::Setting,
};

use crate::{files::Files, screening::Screen};

#[derive(Clone, Default)]
pub(crate) struct Perimeter {
    guard: Arc<Guard>,
    pub(super) setting: Setting,
    /// Of what the call can read, and of the artifacts that it has read. Clones share them.
    own: Arc<Mutex<Labels>>,
    session: Labels,
    suspicions: Vec<String>,
    /// The session has read untrusted content.
    pub(crate) is_tainted: bool,
    /// Those that the agent is held to, if it names any.
    pub(crate) collections: Vec<String>,
    /// The same, of skills.
    pub(crate) skills: Vec<String>,
    /// The call is a subagent's.
    pub(crate) is_delegated: bool,
}

impl Perimeter {
    pub(crate) fn new(guard: Arc<Guard>, setting: Setting, call: &ToolCall, reads: FileReach, files: &Files) -> Self {
        let from = (reads == FileReach::Path).then(|| call.arguments["path"].as_str().unwrap_or("."));
        let read =
            guard.folders(&setting).filter(|(folder, _)| reads != FileReach::Nothing && files.reaches(from, folder));
        let own: Labels =
            read.map(|(_, label)| label.clone()).chain(guard.labels_of_tool(&setting, &call.tool)).collect();
        Self {
            session: call.exposure.labels.clone(),
            suspicions: call.exposure.suspicions.clone(),
            is_tainted: call.exposure.untrusted,
            collections: call.collections(),
            skills: call.skills(),
            is_delegated: call.mandate.is_some(),
            own: Arc::new(own.into()),
            guard,
            setting,
        }
    }

    fn own(&self) -> MutexGuard<'_, Labels> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A session can reach an artifact whose labels it lacks, such as the attachment of a task that is still queued.
    pub(crate) fn note_read(&self, labels: &Labels) {
        self.own().extend(labels.iter().cloned());
    }

    /// Of anything that the call makes.
    pub(crate) fn labels(&self) -> Labels {
        &*self.own() | &self.session
    }

    /// For whatever the call leaves to later sessions.
    pub(crate) fn exposure(&self) -> Exposure {
        Exposure { labels: self.labels(), untrusted: self.is_tainted, suspicions: self.suspicions.clone() }
    }

    /// Why a redirect may not lead to another host than the one that the gate has judged. No one can be asked here.
    pub(crate) fn objection_to(&self, host: &str) -> Option<String> {
        let labels = self.labels();
        let mut ceilings = self.guard.ceilings(&self.setting, Destination::Host(Some(host)), &labels);
        self.guard.host(&self.setting, Some(host)).or_else(|| ceilings.next()).map(|finding| finding.reason)
    }

    /// Labels, cleans and screens a result before any of it is stored.
    pub(crate) fn inspect(&self, screen: &dyn Screen, mut output: ToolOutput) -> (ToolOutput, Hits) {
        let hits = self.guard.scanner(&self.setting, DlpStage::Result).clean(&mut output.text);
        if let Err(blocked) = hits.require_passable("The call ran, but its result") {
            output.text = blocked.detail;
            output.is_error = true;
        }
        // A title that was redacted or blocked must not stand beside the text.
        output.citations.retain(|citation| output.text.contains(&citation.title));
        let suspicion = output.tainted.then(|| screen.suspicion(&output.text)).flatten();
        (ToolOutput { labels: self.own().clone(), suspicion, ..output }, hits)
    }
}
