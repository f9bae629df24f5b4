//! Policies, and trying them out.

use schemars::JsonSchema;
use schemas::{
    Page, PolicyName,
    dlp::{DlpTrial, SimulateDlp},
    policy::*,
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
};

pub(super) async fn list_policies(caller: Caller) -> Reply<Page<PolicyRow>> {
    caller.relay(&ListPolicies {}).await
}

pub(super) async fn get_policy(caller: Caller, Id(name): Id<PolicyName>) -> Reply<PolicyRow> {
    caller.relay(&GetPolicy { name }).await
}

pub(super) async fn list_policy_versions(
    caller: Caller,
    Id(name): Id<PolicyName>,
    Params(paging): Params<Paging>,
) -> Reply<Page<PolicyRow>> {
    caller.relay(&ListPolicyVersions { name, page: paging.into() }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Replacing {
    /// The version that was edited, or 0 for a new policy. If another is in force, the reply is 409.
    replaces: Option<u32>,
}

pub(super) async fn save_policy(
    caller: Caller,
    Id(name): Id<PolicyName>,
    Params(Replacing { replaces }): Params<Replacing>,
    JsonBody(draft): JsonBody<PolicyDraft>,
) -> Reply<SavedPolicy> {
    caller.relay(&SavePolicy { name, draft, replaces }).await
}

pub(super) async fn remove_policy(caller: Caller, Id(name): Id<PolicyName>) -> Reply<PolicyRow> {
    caller.relay(&RemovePolicy { name }).await
}

pub(super) async fn explain_call(caller: Caller, JsonBody(call): JsonBody<ExplainCall>) -> Reply<Explanation> {
    caller.relay(&call).await
}

pub(super) async fn simulate_policy(caller: Caller, JsonBody(trial): JsonBody<SimulatePolicy>) -> Reply<Simulation> {
    caller.relay(&trial).await
}

pub(super) async fn suggest_rules(caller: Caller) -> Reply<Page<Suggestion>> {
    caller.relay(&SuggestRules {}).await
}

pub(super) async fn simulate_dlp(caller: Caller, JsonBody(trial): JsonBody<SimulateDlp>) -> Reply<DlpTrial> {
    caller.relay(&trial).await
}
