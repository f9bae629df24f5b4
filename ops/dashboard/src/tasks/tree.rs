//! A task's subagents, each with what it and those beneath it cost.

use askama::{Template, filters::HtmlSafe};
use schemas::{
    Problem, TaskId,
    llm::Tally,
    tree::{CostedBranch, GetBranches, TaskTree},
    usage::GetTaskSpend,
};

use crate::{show, visitor::Visitor};

#[derive(Template)]
#[template(path = "tasks/tree.html")]
pub(super) struct Tree(TaskTree);

impl HtmlSafe for Tree {}

impl Tree {
    /// Only the costs need `llm`.
    pub(super) async fn read(visitor: &Visitor, id: TaskId) -> Result<Self, Problem> {
        let branches = visitor.read(&GetBranches { id }).await?;
        let tasks = branches.iter().map(|branch| branch.id.clone()).collect();
        let ledger = visitor.read(&GetTaskSpend { tasks }).await.ok();
        Ok(Self(TaskTree::new(&branches, ledger.as_ref().map(|ledger| &ledger.tasks))))
    }

    pub(super) fn has_subagents(&self) -> bool {
        self.0.tasks.len() > 1
    }

    pub(super) fn total_cost(&self) -> String {
        cost(&self.0.tasks.first().and_then(|top| top.total))
    }
}

fn cost(tally: &Option<Tally>) -> String {
    tally.map_or("unavailable".into(), show::cost)
}

fn tokens(branch: &CostedBranch) -> String {
    show::count(branch.own.map_or(branch.task.usage.tokens(), |own| own.tokens()))
}
