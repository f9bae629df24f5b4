//! A tree of tasks stays within what its root was given, and ends with it.

use std::collections::BTreeMap;

use schemas::{
    TaskId,
    call::ToolCall,
    delegation::{ChildState, Delegated, MAX_CHILDREN},
    event::Event,
};

use super::{Invariant::SubagentsStayInBounds, Sight, Witness};
use crate::world::Node;

#[derive(Default)]
pub(super) struct Forest {
    /// By child.
    origins: BTreeMap<TaskId, Delegated>,
    /// The model calls of each task and of all beneath it.
    calls: BTreeMap<TaskId, u32>,
    /// The children whose end each parent has yet to log.
    running: BTreeMap<TaskId, usize>,
}

impl Forest {
    /// The task, its parent, and so on.
    fn line_of(&self, task: &TaskId) -> Vec<TaskId> {
        std::iter::successors(Some(task), |task| self.origins.get(*task).map(|origin| &origin.task_id))
            .cloned()
            .collect()
    }
}

impl Witness {
    pub(super) fn grown(&self, node: &Node, event: &Event) {
        let mut forest = self.forest.borrow_mut();
        match event {
            Event::Delegated(delegated) => {
                for child in &delegated.children {
                    self.accepted.borrow_mut().insert(child.task_id.clone(), child.session_id.clone());
                    if forest.origins.insert(child.task_id.clone(), delegated.clone()).is_some() {
                        node.violate(SubagentsStayInBounds, format_args!("{} was started twice", child.task_id));
                    }
                }
                let depth = forest.line_of(&delegated.task_id).len();
                let running = forest.running.entry(delegated.task_id.clone()).or_default();
                *running += delegated.children.len();
                if *running > MAX_CHILDREN || depth > node.limits.depth.into() {
                    node.violate(SubagentsStayInBounds, format_args!("{running} subagents run at depth {depth}"));
                }
                node.saw(if depth > 1 { Sight::SubagentDelegated } else { Sight::Delegated });
            }
            Event::ChildChanged(changed) => match &changed.state {
                ChildState::Ended { .. } => *forest.running.entry(changed.task_id.clone()).or_default() -= 1,
                ChildState::Unfinished { .. } => node.saw(Sight::SubagentNeededPerson),
            },
            Event::ModelReplied { task_id, usage, .. } | Event::Compacted { task_id, usage, .. } => {
                for task in forest.line_of(task_id) {
                    let share = forest.origins.get(&task).map(|origin| origin.terms.share.model_calls);
                    let calls = forest.calls.entry(task.clone()).or_default();
                    *calls += usage.model_calls;
                    if *calls > share.unwrap_or(node.limits.model_calls) {
                        node.violate(SubagentsStayInBounds, format_args!("{task} and its tree made {calls} calls"));
                    }
                }
            }
            Event::TaskEnded { task } if forest.running.get(&task.id).is_some_and(|&running| running > 0) => {
                node.saw(Sight::StoppedWithSubagents);
            }
            _ => {}
        }
    }

    pub(super) fn check_mandate(&self, node: &Node, call: &ToolCall) {
        let forest = self.forest.borrow();
        let line = forest.line_of(&call.task_id);
        if line.iter().filter_map(|task| forest.origins.get(task)).any(|it| !it.terms.tools.contains(&call.tool)) {
            node.violate(SubagentsStayInBounds, format_args!("{} was not given {}", call.task_id, call.tool));
        }
    }

    /// For a system at rest.
    pub(super) fn check_orphans(&self, node: &Node) {
        let ended = self.ended.borrow();
        for (child, origin) in &self.forest.borrow().origins {
            if ended.contains(&origin.task_id) && !ended.contains(child) {
                node.violate(SubagentsStayInBounds, format_args!("{child} has outlived {}", origin.task_id));
            }
        }
    }

    pub(super) fn has_delegated(&self, call: &schemas::CallId) -> bool {
        self.forest.borrow().origins.values().any(|origin| origin.call_id == *call)
    }
}
