//! Evaluation sets, and how their runs went.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    EvaluationId, Page, PageRequest, Problem, TaskId,
    evaluations::{
        AddEvaluationCase, Evaluation, EvaluationSet, GetEvaluation, GetEvaluationSet, Grade, ListEvaluations,
        NewEvaluation, SaveEvaluationSet, StartEvaluation,
    },
};
use serde::Deserialize;

use super::{View, tab};
use crate::{
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

const TAB: &str = "Evaluations";
const BLANK: &str = "[[cases]]\nname = \"greeting\"\nprompt = \"Say hello\"\nexpect = [{ contains = \"hello\" }, { never_calls = \"shell\" }]\n";

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/evaluations", get(list))
        .route("/evaluations/{id}", get(one))
        .route("/evaluation-set", get(edit).post(submit))
        .route("/evaluation-cases", post(add_case))
}

#[derive(Template)]
#[template(path = "skills/evaluations.html")]
struct Evaluations {
    page: Page<Evaluation>,
}

async fn list(visitor: Visitor, Query(View { cursor, .. }): Query<View>) -> Response {
    let body =
        async { Ok(Evaluations { page: visitor.read(&ListEvaluations { page: PageRequest { cursor } }).await? }) };
    tab(&visitor, TAB, body).await
}

#[derive(Template)]
#[template(path = "skills/evaluation.html")]
struct Report {
    evaluation: Evaluation,
}

async fn one(visitor: Visitor, Path(id): Path<EvaluationId>) -> Response {
    tab(&visitor, TAB, async { Ok(Report { evaluation: visitor.read(&GetEvaluation { id }).await? }) }).await
}

#[derive(Deserialize)]
struct Draft {
    subject: String,
    #[serde(default)]
    source: String,
    #[serde(default, deserialize_with = "unless_blank")]
    version: Option<u32>,
    #[serde(default, deserialize_with = "unless_blank")]
    baseline: Option<u32>,
    /// Set by the button that also runs the set.
    run: Option<String>,
}

#[derive(Template)]
#[template(path = "skills/set.html")]
struct Editor {
    draft: Draft,
    refusal: Option<Problem>,
}

fn set_page(subject: &str) -> String {
    format!(
        "evaluation-set?subject={}",
        subject.trim().replace(|mark: char| !mark.is_alphanumeric() && !"@-_".contains(mark), "-")
    )
}

async fn edit(visitor: Visitor, Query(draft): Query<Draft>) -> Response {
    let body = async {
        let set = visitor.read(&GetEvaluationSet { subject: draft.subject.clone() }).await?;
        let source = if set.cases.is_empty() { BLANK.into() } else { set.to_text() };
        Ok(Editor { draft: Draft { source, ..draft }, refusal: None })
    };
    tab(&visitor, TAB, body).await
}

/// Whatever goes wrong, the text comes back in its editor.
async fn submit(visitor: Visitor, Form(draft): Form<Draft>) -> Response {
    let done = async {
        let (subject, set) = (draft.subject.clone(), EvaluationSet::from_text(&draft.source.replace("\r\n", "\n"))?);
        visitor.caller.ask(&SaveEvaluationSet { subject: subject.clone(), set }).await?;
        if draft.run.is_none() {
            return Ok(set_page(&subject));
        }
        let evaluation = NewEvaluation { subject, version: draft.version, baseline: draft.baseline };
        Ok::<_, Problem>(format!(
            "evaluations/{}",
            visitor.caller.ask(&StartEvaluation { id: EvaluationId::generate(), evaluation }).await?.id
        ))
    };
    match done.await {
        Ok(path) => visitor.redirect(&path),
        Err(problem) => {
            let status = Some(problem.status);
            Visitor::refused(tab(&visitor, TAB, async { Ok(Editor { draft, refusal: Some(problem) }) }).await, status)
        }
    }
}

#[derive(Deserialize)]
struct Case {
    subject: String,
    task_id: TaskId,
}

async fn add_case(visitor: Visitor, Form(Case { subject, task_id }): Form<Case>) -> Response {
    let page = set_page(&subject);
    visitor
        .conclude(
            Section::SKILLS,
            visitor.caller.ask(&AddEvaluationCase { subject, task_id, name: None }).await.map(|_| page),
        )
        .await
}
