//! Skills, their versions, and the organisation's catalogue.

use std::collections::BTreeMap;

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    Context, Digest, GroupId, Page, SessionId,
    perimeter::Exposure,
    skills::{
        ListSkillVersions, ListSkills, MAX_ARCHIVE_BYTES, OpenSkill, PromoteSkill, RetireSkill, ReviewSkill,
        RollBackSkill, SKILL_FILE, SharedCatalogue, Skill, SkillDraft, SkillReview, SkillVersion, StageSkill,
    },
};
use serde::{Deserialize, Serialize};

use super::agents::Rollback;
use crate::{
    body::{FileBody, JsonBody},
    caller::Caller,
    failure::Reply,
    params::{Name, Paging, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SkillPlace {
    /// Its root takes the place of the usual roots.
    workspace: Option<GroupId>,
}

fn within(caller: Caller, workspace: Option<GroupId>) -> Caller {
    Caller { context: Context { workspace, ..caller.context }, ..caller }
}

pub(super) async fn list_skills(caller: Caller, Params(place): Params<SkillPlace>) -> Reply<Page<Skill>> {
    within(caller, place.workspace).relay(&ListSkills::default()).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SkillQuery {
    /// By default, `SKILL.md`.
    path: Option<String>,
    workspace: Option<GroupId>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SkillText {
    #[serde(flatten)]
    skill: Skill,
    /// Of all its files.
    paths: Vec<String>,
    /// Of the one that was asked for. Null unless it is text.
    text: Option<String>,
}

pub(super) async fn get_skill(caller: Caller, Name(name): Name, Params(query): Params<SkillQuery>) -> Reply<SkillText> {
    let path = Some(query.path.unwrap_or_else(|| SKILL_FILE.into()));
    let opened = within(caller, query.workspace).ask(&OpenSkill { name, path }).await?;
    let text = opened.files.into_values().next().and_then(|bytes| String::from_utf8(bytes.into()).ok());
    Ok(Json(SkillText { skill: opened.skill, paths: opened.paths, text }))
}

async fn stage(caller: &Caller, draft: SkillDraft, session_id: Option<SessionId>) -> Reply<SkillVersion> {
    caller
        .relay(&StageSkill { ticket: caller.gateway.ticket(), draft, session_id, exposure: Exposure::default() })
        .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewSkill {
    /// Each file's text, by its path. One is `SKILL.md`.
    files: BTreeMap<String, String>,
}

pub(super) async fn stage_skill(
    caller: Caller,
    JsonBody(NewSkill { files }): JsonBody<NewSkill>,
) -> Reply<SkillVersion> {
    stage(&caller, SkillDraft::Files { files }, None).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ArchiveQuery {
    /// Picks one of several skills.
    folder: Option<String>,
}

pub(super) async fn stage_skill_archive(
    caller: Caller,
    Params(ArchiveQuery { folder }): Params<ArchiveQuery>,
    FileBody(content): FileBody<MAX_ARCHIVE_BYTES>,
) -> Reply<SkillVersion> {
    stage(&caller, SkillDraft::Archive { content, folder }, None).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewLesson {
    name: String,
    session_id: SessionId,
    /// Which part of the session to learn.
    focus: Option<String>,
}

pub(super) async fn learn_skill(caller: Caller, JsonBody(lesson): JsonBody<NewLesson>) -> Reply<SkillVersion> {
    stage(&caller, SkillDraft::Lesson { name: lesson.name, focus: lesson.focus }, Some(lesson.session_id)).await
}

pub(super) async fn list_skill_versions(
    caller: Caller,
    Name(name): Name,
    Params(paging): Params<Paging>,
) -> Reply<Page<SkillVersion>> {
    caller.relay(&ListSkillVersions { name, page: paging.into() }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReviewQuery {
    /// By default, the latest.
    version: Option<u32>,
}

pub(super) async fn review_skill(
    caller: Caller,
    Name(name): Name,
    Params(query): Params<ReviewQuery>,
) -> Reply<SkillReview> {
    caller.relay(&ReviewSkill { name, version: query.version }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SkillPromotion {
    /// Of the version that was reviewed.
    digest: Digest,
    /// By default, the ring that it has.
    visibility: Option<String>,
}

pub(super) async fn promote_skill(
    caller: Caller,
    Name(name): Name,
    JsonBody(SkillPromotion { digest, visibility }): JsonBody<SkillPromotion>,
) -> Reply<Skill> {
    caller.relay(&PromoteSkill { name, digest, visibility }).await
}

pub(super) async fn roll_back_skill(
    caller: Caller,
    Name(name): Name,
    JsonBody(Rollback { version }): JsonBody<Rollback>,
) -> Reply<Skill> {
    caller.relay(&RollBackSkill { name, version }).await
}

pub(super) async fn retire_skill(caller: Caller, Name(name): Name) -> Reply<Skill> {
    caller.relay(&RetireSkill { name }).await
}

pub(super) async fn get_catalogue(caller: Caller) -> Reply<SharedCatalogue> {
    Ok(Json(caller.catalogue().await?))
}
