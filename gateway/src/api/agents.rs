//! Agents and their versions. A route's `{name}` is a handle, with or without its `@`.

use schemars::JsonSchema;
use schemas::{
    Page,
    agents::{
        Agent, AgentDiff, AgentVersion, DiffAgent, GetAgent, GetAgentVersion, ListAgentVersions, ListAgents,
        PromoteAgent, PushAgent, RetireAgent, RollBackAgent, StageAgent, ValidateAgent, Validation,
    },
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Name, Paging, Params},
};

pub(super) async fn validate_agent(caller: Caller, JsonBody(file): JsonBody<ValidateAgent>) -> Reply<Validation> {
    caller.relay(&file).await
}

pub(super) async fn push_agent(caller: Caller, JsonBody(push): JsonBody<PushAgent>) -> Reply<Agent> {
    caller.relay(&push).await
}

pub(super) async fn list_agents(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Agent>> {
    caller.relay(&ListAgents { page: paging.into() }).await
}

pub(super) async fn get_agent(caller: Caller, Name(handle): Name) -> Reply<Agent> {
    caller.relay(&GetAgent { handle }).await
}

pub(super) async fn retire_agent(caller: Caller, Name(handle): Name) -> Reply<Agent> {
    caller.relay(&RetireAgent { handle }).await
}

pub(super) async fn list_versions(
    caller: Caller,
    Name(handle): Name,
    Params(paging): Params<Paging>,
) -> Reply<Page<AgentVersion>> {
    caller.relay(&ListAgentVersions { handle, page: paging.into() }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct VersionQuery {
    /// By default, the current one.
    version: Option<u32>,
}

pub(super) async fn get_agent_file(
    caller: Caller,
    Name(handle): Name,
    Params(query): Params<VersionQuery>,
) -> Reply<AgentVersion> {
    caller.relay(&GetAgentVersion { handle, version: query.version }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DiffQuery {
    /// By default, the version before `to`.
    from: Option<u32>,
    /// By default, the current version.
    to: Option<u32>,
}

pub(super) async fn diff_agent(
    caller: Caller,
    Name(handle): Name,
    Params(DiffQuery { from, to }): Params<DiffQuery>,
) -> Reply<AgentDiff> {
    caller.relay(&DiffAgent { handle, from, to }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rollback {
    /// The version that new tasks are to run. It may be a later one.
    pub(super) version: u32,
}

pub(super) async fn roll_back_agent(
    caller: Caller,
    Name(handle): Name,
    JsonBody(Rollback { version }): JsonBody<Rollback>,
) -> Reply<Agent> {
    caller.relay(&RollBackAgent { handle, version }).await
}

pub(super) async fn stage_agent(caller: Caller, JsonBody(file): JsonBody<StageAgent>) -> Reply<Agent> {
    caller.relay(&file).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AgentPromotion {
    version: u32,
    /// By default, the ring that it has.
    visibility: Option<String>,
}

pub(super) async fn promote_agent(
    caller: Caller,
    Name(handle): Name,
    JsonBody(AgentPromotion { version, visibility }): JsonBody<AgentPromotion>,
) -> Reply<Agent> {
    caller.relay(&PromoteAgent { handle, version, visibility }).await
}
