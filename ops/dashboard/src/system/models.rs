//! The models that answer tasks, and how each is faring.

use askama::Template;
use axum::response::Response;
use schemas::models::{ListModels, NamedModel};

use crate::{frame::Section, show, visitor::Visitor};

#[derive(Template)]
#[template(path = "system/models.html")]
struct Models {
    models: Vec<NamedModel>,
}

pub(super) async fn list(visitor: Visitor) -> Response {
    let body = async { Ok(Models { models: visitor.read(&ListModels {}).await?.items }) };
    visitor.show(Section::SYSTEM, "Models", body).await
}
