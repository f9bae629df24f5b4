//! A task and its subagents, as a table.

use anyhow::Result;
use schemas::{
    TaskId,
    llm::Tally,
    tree::{CostedBranch, TaskTree},
};

use crate::client::{
    api::Api,
    describe, screen,
    table::{self, Cell},
};

pub(super) async fn print(api: &Api, id: &TaskId, json: bool) -> Result<()> {
    let tree: TaskTree = api.get(&format!("/v1/tasks/{id}/tree")).await?;
    if json {
        return screen::print_json(&tree);
    }
    let headings = ["TASK", "STATUS", "TOKENS", "COST", "WITH SUBAGENTS", "PROMPT"];
    table::print(&tree.tasks, false, "No tasks.", headings, |CostedBranch { task, own, total }| {
        let indent = task.depth.checked_sub(1).map(|above| format!("{}└ ", "  ".repeat(above.into())));
        [
            Cell::new(format_args!("{}{}", indent.unwrap_or_default(), task.id)),
            Cell::styled(describe::task_style(task.status), task.status),
            Cell::new(own.map_or(task.usage.tokens(), |own| own.tokens())),
            Cell::new(cost(own)),
            Cell::new(cost(total)),
            Cell::prose(&task.title),
        ]
    })
}

fn cost(tally: &Option<Tally>) -> String {
    tally.map_or("unavailable".into(), |tally| tally.cost_in_words(|amount| format!("${amount}")))
}
