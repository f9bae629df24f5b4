//! The list of tasks, and each task with its waterfall.

mod detail;
mod list;
mod tree;
mod waterfall;

use axum::routing::{get, post};
use gateway::Pages;

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/tasks", get(list::page))
        .route("/tasks/{id}", get(detail::page))
        .route("/tasks/{id}/cancel", post(detail::cancel))
}
