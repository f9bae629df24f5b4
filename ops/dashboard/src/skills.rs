//! Skills, the review of their versions, and the organisation's catalogue.

mod evaluations;

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    Digest, Page, PageRequest, Problem,
    access::Right,
    perimeter::Exposure,
    skills::{
        ListSkillVersions, ListSkills, OpenSkill, OpenedSkill, PromoteSkill, RetireSkill, ReviewSkill, RollBackSkill,
        SKILL_FILE, SharedCatalogue, Skill, SkillDraft, SkillReview, SkillStatus, SkillVersion, StageSkill,
    },
};
use serde::Deserialize;

use crate::{
    approvals::cards,
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    tabs::Tabs,
    visitor::Visitor,
};

const TABS: Tabs = Tabs {
    section: Section::SKILLS,
    pages: &[
        ("Skills", "skills", Right::Read),
        ("Evaluations", "evaluations", Right::Read),
        ("Catalogue", "catalogue", Right::Read),
    ],
};
const BLANK: &str = "---\nname: my-skill\ndescription: What it does, and when to use it\n---\n1. …\n";

pub(crate) fn routes() -> Pages {
    evaluations::routes()
        .route("/skills", get(list).post(stage))
        .route("/skills/{name}", get(one))
        .route("/skills/{name}/review", get(review).post(promote))
        .route("/skills/{name}/rollback", post(roll_back))
        .route("/skills/{name}/retire", post(retire))
        .route("/catalogue", get(catalogue))
}

#[derive(Template)]
#[template(ext = "html", source = "<h1>Skills</h1>")]
struct Heading;

async fn tab<T: Template>(visitor: &Visitor, tab: &str, body: impl Future<Output = Result<T, Problem>>) -> Response {
    TABS.show(visitor, Heading, tab, body).await
}

#[derive(Deserialize)]
struct View {
    cursor: Option<String>,
    path: Option<String>,
    version: Option<u32>,
}

#[derive(Template)]
#[template(path = "skills/list.html")]
struct Skills {
    skills: Vec<Skill>,
    may_run: bool,
    source: String,
    refusal: Option<Problem>,
}

async fn list(visitor: Visitor) -> Response {
    list_with(&visitor, BLANK.into(), None).await
}

async fn list_with(visitor: &Visitor, source: String, refusal: Option<Problem>) -> Response {
    let status = refusal.as_ref().map(|problem| problem.status);
    let body = async {
        Ok(Skills {
            skills: visitor.read(&ListSkills::default()).await?.items,
            may_run: visitor.may(Right::Run),
            source,
            refusal,
        })
    };
    Visitor::refused(tab(visitor, "Skills", body).await, status)
}

#[derive(Deserialize)]
struct Draft {
    source: String,
}

async fn stage(visitor: Visitor, Form(Draft { source }): Form<Draft>) -> Response {
    let draft = SkillDraft::Files { files: [(SKILL_FILE.into(), source.replace("\r\n", "\n"))].into() };
    let request =
        StageSkill { ticket: visitor.caller.gateway.ticket(), draft, session_id: None, exposure: Exposure::default() };
    match visitor.caller.ask(&request).await {
        Ok(staged) => visitor.redirect(&format!("skills/{}/review", staged.name)),
        Err(problem) => list_with(&visitor, source, Some(problem)).await,
    }
}

#[derive(Template)]
#[template(path = "skills/skill.html")]
struct Files {
    opened: OpenedSkill,
    has_charge: bool,
}

async fn one(visitor: Visitor, Path(name): Path<String>, Query(View { path, .. }): Query<View>) -> Response {
    let body = async {
        let opened = visitor.read(&OpenSkill { name, path: Some(path.unwrap_or_else(|| SKILL_FILE.into())) }).await?;
        let has_charge =
            visitor.may(Right::Audit) || opened.skill.owner.as_ref() == Some(&visitor.caller.context.actor);
        Ok(Files { opened, has_charge })
    };
    tab(&visitor, "Skills", body).await
}

#[derive(Template)]
#[template(path = "skills/review.html")]
struct Review {
    review: SkillReview,
    current: Option<u32>,
    versions: Page<SkillVersion>,
    rings: Vec<(String, String)>,
    may_change: bool,
}

async fn review(
    visitor: Visitor,
    Path(name): Path<String>,
    Query(View { cursor, version, .. }): Query<View>,
) -> Response {
    let body = async {
        let review = visitor.read(&ReviewSkill { name: name.clone(), version }).await?;
        let skills = visitor.read(&ListSkills { among: vec![review.version.name.clone()] }).await?.items;
        let versions = visitor.read(&ListSkillVersions { name, page: PageRequest { cursor } }).await?;
        let current = skills.iter().find_map(|skill| skill.version);
        Ok(Review { review, current, versions, rings: visitor.rings(), may_change: visitor.may(Right::Approve) })
    };
    tab(&visitor, "Skills", body).await
}

#[derive(Deserialize)]
struct Promotion {
    digest: Digest,
    #[serde(default, deserialize_with = "unless_blank")]
    visibility: Option<String>,
}

async fn promote(
    visitor: Visitor,
    Path(name): Path<String>,
    Form(Promotion { digest, visibility }): Form<Promotion>,
) -> Response {
    to_its_versions(&visitor, visitor.caller.ask(&PromoteSkill { name, digest, visibility }).await).await
}

#[derive(Deserialize)]
struct Wanted {
    version: u32,
}

async fn roll_back(visitor: Visitor, Path(name): Path<String>, Form(Wanted { version }): Form<Wanted>) -> Response {
    to_its_versions(&visitor, visitor.caller.ask(&RollBackSkill { name, version }).await).await
}

async fn retire(visitor: Visitor, Path(name): Path<String>) -> Response {
    to_its_versions(&visitor, visitor.caller.ask(&RetireSkill { name }).await).await
}

async fn to_its_versions(visitor: &Visitor, skill: Result<Skill, Problem>) -> Response {
    let shown = |skill: &Skill| skill.version.map(|version| format!("?version={version}")).unwrap_or_default();
    visitor.conclude(Section::SKILLS, skill.map(|skill| format!("skills/{}/review{}", skill.name, shown(&skill)))).await
}

#[derive(Template)]
#[template(path = "skills/catalogue.html")]
struct Catalogue {
    shared: SharedCatalogue,
}

async fn catalogue(visitor: Visitor) -> Response {
    tab(&visitor, "Catalogue", async { Ok(Catalogue { shared: visitor.caller.catalogue().await? }) }).await
}
