//! Evaluation sets, and their runs. A route's `{name}` is `@HANDLE`, or a skill's name.

use schemars::JsonSchema;
use schemas::{
    EvaluationId, Page, TaskId,
    evaluations::{
        AddEvaluationCase, Evaluation, EvaluationCase, EvaluationSet, GetEvaluation, GetEvaluationSet, ListEvaluations,
        NewEvaluation, SaveEvaluationSet, StartEvaluation,
    },
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    idempotency::{IdempotencyKey, keyed},
    params::{Header, Id, Name, Paging, Params},
};

pub(super) async fn get_evaluation_set(caller: Caller, Name(subject): Name) -> Reply<EvaluationSet> {
    caller.relay(&GetEvaluationSet { subject }).await
}

pub(super) async fn save_evaluation_set(
    caller: Caller,
    Name(subject): Name,
    JsonBody(set): JsonBody<EvaluationSet>,
) -> Reply<EvaluationSet> {
    caller.relay(&SaveEvaluationSet { subject, set }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewCase {
    task_id: TaskId,
    /// By default, the task's id.
    name: Option<String>,
}

pub(super) async fn add_evaluation_case(
    caller: Caller,
    Name(subject): Name,
    JsonBody(NewCase { task_id, name }): JsonBody<NewCase>,
) -> Reply<EvaluationCase> {
    caller.relay(&AddEvaluationCase { subject, task_id, name }).await
}

pub(super) async fn start_evaluation(
    caller: Caller,
    Header(key): Header<IdempotencyKey>,
    JsonBody(evaluation): JsonBody<NewEvaluation>,
) -> Reply<Evaluation> {
    let id = key.map_or_else(EvaluationId::generate, |key| EvaluationId::derive(&keyed("evaluation", &caller, &key)));
    caller.relay(&StartEvaluation { id, evaluation }).await
}

pub(super) async fn list_evaluations(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Evaluation>> {
    caller.relay(&ListEvaluations { page: paging.into() }).await
}

pub(super) async fn get_evaluation(caller: Caller, Id(id): Id<EvaluationId>) -> Reply<Evaluation> {
    caller.relay(&GetEvaluation { id }).await
}
