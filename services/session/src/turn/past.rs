//! What a session can forget, so that its state does not grow with its age.

use std::collections::BTreeSet;

use schemas::TaskId;

use super::Session;

/// Ended tasks, and the inputs that changed no others. They matter again only if one of them is repeated, and a
/// session that has forgotten them must then be folded afresh from its whole log.
#[derive(Debug, Default)]
pub struct Past {
    pub tasks: BTreeSet<TaskId>,
    pub inputs: BTreeSet<String>,
}

impl Past {
    pub fn shared_with(&self, other: &Self) -> Self {
        Self { tasks: &self.tasks & &other.tasks, inputs: &self.inputs & &other.inputs }
    }
}

impl Session {
    /// All that is over, except what the `held` inputs have changed and the tasks that are still `owed` a report.
    pub fn past(&self, held: &[&str], owed: &BTreeSet<TaskId>) -> Past {
        let mut past = Past { tasks: self.ended.keys().cloned().collect(), inputs: BTreeSet::new() };
        past.tasks.retain(|task| !owed.contains(task));
        let mut spared = BTreeSet::new();
        for (input, tasks) in &self.touched {
            if held.contains(&input.as_str()) || self.driven_by.contains(input) || !tasks.is_subset(&past.tasks) {
                spared.extend(tasks);
            } else {
                past.inputs.insert(input.clone());
            }
        }
        past.tasks.retain(|task| !spared.contains(task));
        past
    }

    pub fn forget(&mut self, past: &Past) {
        self.ended.retain(|task, _| !past.tasks.contains(task));
        self.touched.retain(|input, _| !past.inputs.contains(input));
        self.claims.retain(|claim| !past.inputs.contains(&claim.input));
    }
}
