//! A task with all the subagents beneath it, and what they cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Problem, SessionId, TaskId, Timestamp,
    llm::Tally,
    task::{Task, TaskStatus, Usage},
};

/// The task comes first, and each task is followed by its subagents, in the order of their briefs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetBranches {
    pub id: TaskId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Branch {
    pub id: TaskId,
    pub session_id: SessionId,
    pub parent_id: Option<TaskId>,
    /// 0 for the task that was asked for.
    pub depth: u8,
    pub status: TaskStatus,
    /// The start of its prompt or brief, on one line.
    pub title: String,
    /// Its own, without its subagents'.
    pub usage: Usage,
    pub error: Option<Problem>,
    pub created_at: Timestamp,
    pub ended_at: Option<Timestamp>,
}

impl Branch {
    pub fn of(task: Task, title: String, depth: u8) -> Self {
        let Task { id, session_id, parent, status, usage, error, created_at, ended_at, .. } = task;
        let parent_id = parent.map(|parent| parent.task_id);
        Self { id, session_id, parent_id, depth, status, title, usage, error, created_at, ended_at }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskTree {
    /// The task comes first, and each task is followed by its subagents, in the order of their briefs.
    pub tasks: Vec<CostedBranch>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CostedBranch {
    #[serde(flatten)]
    pub task: Branch,
    /// Its model calls as the ledger has them, failed ones included. Null while the ledger cannot be read.
    pub own: Option<Tally>,
    /// The same, with those of every task beneath it.
    pub total: Option<Tally>,
}

impl TaskTree {
    pub fn new(branches: &[Branch], ledger: Option<&BTreeMap<TaskId, Tally>>) -> Self {
        let sum = |branches: &[Branch]| {
            let (ledger, mut sum) = (ledger?, Tally::default());
            branches.iter().filter_map(|branch| ledger.get(&branch.id)).for_each(|tally| sum += *tally);
            Some(sum)
        };
        let costed = |(at, task): (usize, &Branch)| {
            let beneath = branches[at + 1..].iter().take_while(|later| later.depth > task.depth).count();
            CostedBranch { task: task.clone(), own: sum(&branches[at..=at]), total: sum(&branches[at..=at + beneath]) }
        };
        Self { tasks: branches.iter().enumerate().map(costed).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_covers_a_subtree_and_no_sibling() {
        let queued = || Task::queued(TaskId::generate(), SessionId::generate(), Timestamp::default());
        let branches = [0, 1, 2, 2, 1, 1].map(|depth| Branch::of(queued(), String::new(), depth));
        let tallies = [1, 2, 4, 8, 16].map(|calls| Tally { calls, ..Tally::default() });
        let ledger = branches.iter().map(|branch| branch.id.clone()).zip(tallies).collect();
        let tasks = TaskTree::new(&branches, Some(&ledger)).tasks;
        let calls: Vec<_> = tasks.iter().map(|task| (task.own.unwrap().calls, task.total.unwrap().calls)).collect();
        assert_eq!(calls, [(1, 31), (2, 14), (4, 4), (8, 8), (16, 16), (0, 0)]);
        assert!(TaskTree::new(&branches, None).tasks.iter().all(|task| task.total.is_none()));
    }
}
