//! One task: what it was asked, what it did and how it ended.

use askama::Template;
use axum::response::Response;
use schemas::{
    Page, Problem, TaskId,
    artifact::{ListArtifacts, TaskArtifact},
    text,
    timeline::{GetTimeline, Timeline},
};

use super::{
    tree::Tree,
    waterfall::{Waterfall, excerpt},
};
use crate::{frame::Section, input::Path, markdown, show, visitor::Visitor};

#[derive(Template)]
#[template(path = "tasks/detail.html")]
struct Detail {
    timeline: Timeline,
    tree: Tree,
    /// The rest of the page does not need `tools`.
    artifacts: Result<Page<TaskArtifact>, Problem>,
}

impl Detail {
    fn headline(&self) -> String {
        text::preview(self.timeline.prompt.trim_start().lines().next().unwrap_or("Untitled task"), 100)
    }

    fn has_longer_prompt(&self) -> bool {
        !self.timeline.prompt.is_empty() && self.headline() != self.timeline.prompt.trim()
    }
}

pub(super) async fn page(visitor: Visitor, Path(id): Path<TaskId>) -> Response {
    let title = format!("Task {}", show::short(&id));
    let artifacts = ListArtifacts { task_id: Some(id.clone()), ..Default::default() };
    let timeline = GetTimeline { id: id.clone() };
    let detail = async {
        let (timeline, tree, artifacts) =
            tokio::join!(visitor.read(&timeline), Tree::read(&visitor, id), visitor.read(&artifacts));
        Ok(Detail { timeline: timeline?, tree: tree?, artifacts })
    };
    visitor.show(Section::TASKS, &title, detail).await
}

pub(super) async fn cancel(visitor: Visitor, Path(id): Path<TaskId>) -> Response {
    let cancelled = visitor.caller.cancel_task(id).await;
    visitor.conclude(Section::TASKS, cancelled.map(|task| format!("tasks/{}", task.id))).await
}
