//! Skills, their staging, and evaluations.

pub(crate) mod evaluations;
mod folders;
mod promotion;
mod staging;
mod surfaces;

use chancery_tests::{Account, Builder, Installation, eventually};
use schemas::skills::{Skill, SkillStatus, SkillVersion};
use serde_json::{Value, json};

use crate::{
    governance::follow,
    teams::{answer, order},
};

fn installation() -> Builder {
    Installation::builder().script(follow)
}

pub(crate) fn manifest(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\n{body}\n")
}

pub(crate) async fn stage(account: &Account, name: &str, body: &str) -> SkillVersion {
    account.post("/v1/skills", json!({"files": {"SKILL.md": manifest(name, body)}})).await.parse()
}

pub(crate) async fn promote(account: &Account, version: &SkillVersion, visibility: &str) -> chancery_tests::Response {
    account
        .post(
            &format!("/v1/skills/{}/promote", version.name),
            json!({"digest": version.digest, "visibility": visibility}),
        )
        .await
}

async fn listed(account: &Account, name: &str) -> Vec<Skill> {
    account.items::<Skill>("/v1/skills").await.into_iter().filter(|skill| skill.name == name).collect()
}

/// What an agent's call of a tool gives.
async fn result_of(account: &Account, tool: &str, arguments: Value) -> String {
    answer(account, json!({"prompt": order(tool, arguments)})).await
}

async fn viewed(account: &Account, name: &str) -> String {
    result_of(account, "skill_view", json!({"name": name})).await
}
