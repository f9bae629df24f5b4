//! What running calls ask of a person, and the answers.

use axum::Json;
use schemars::JsonSchema;
use schemas::{
    Page, PageRequest, QuestionId, SessionId,
    questions::{AnswerQuestion, GetQuestion, ListQuestions, Question, QuestionStatus},
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct QuestionFilter {
    status: Option<QuestionStatus>,
    session_id: Option<SessionId>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_questions(caller: Caller, Params(filter): Params<QuestionFilter>) -> Reply<Page<Question>> {
    let QuestionFilter { status, session_id, cursor } = filter;
    caller.relay(&ListQuestions { status, session_id, page: PageRequest { cursor } }).await
}

pub(super) async fn get_question(caller: Caller, Id(id): Id<QuestionId>) -> Reply<Question> {
    caller.relay(&GetQuestion { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct QuestionAnswer {
    /// One of the choices, or any other text of at most 32 KiB.
    answer: String,
}

pub(super) async fn answer_question(
    caller: Caller,
    Id(id): Id<QuestionId>,
    JsonBody(QuestionAnswer { answer }): JsonBody<QuestionAnswer>,
) -> Reply<Question> {
    Ok(Json(caller.answer_question(&AnswerQuestion { id, answer, ticket: caller.gateway.ticket() }).await?))
}
