//! The installation itself: its processes, tools, dead letters and configuration.

mod configuration;
mod letters;
mod models;
mod tools;

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{access::Right, service::Instance};

use crate::{frame::Section, show, visitor::Visitor};

/// The title and the path of each.
const TABS: [(&str, &str); 5] = [
    ("Instances", "system"),
    ("Models", "system/models"),
    ("Tools", "system/tools"),
    ("Dead letters", "system/dead-letters"),
    ("Configuration", "system/configuration"),
];

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/system", get(instances))
        .route("/system/models", get(models::list))
        .route("/system/tools", get(tools::list))
        .route("/system/dead-letters", get(letters::list))
        .route("/system/dead-letters/{id}", get(letters::one))
        .route("/system/dead-letters/{id}/replay", post(letters::replay))
        .route("/system/dead-letters/{id}/discard", post(letters::discard))
        .route("/system/configuration", get(configuration::read))
}

#[derive(Template)]
#[template(path = "system/instances.html")]
struct Instances {
    present: Vec<Instance>,
    absent: Vec<&'static str>,
}

async fn instances(visitor: Visitor) -> Response {
    if !visitor.may(Right::Observe) {
        return visitor.redirect("system/models");
    }
    let body = async {
        let present = visitor.caller.gateway.present().await?.to_vec();
        Ok(Instances { absent: kit::roll::absent(present.iter()), present })
    };
    visitor.show(Section::SYSTEM, "Instances", body).await
}
