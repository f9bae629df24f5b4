//! Kill switches, incidents and erasure.

use schemars::JsonSchema;
use schemas::{
    IncidentId, Page, PageRequest, SwitchId,
    containment::*,
    erasure::{ErasePerson, Erasure},
};
use serde::Deserialize;

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Params},
};

pub(super) async fn list_switches(caller: Caller) -> Reply<Page<KillSwitch>> {
    caller.relay(&ListSwitches {}).await
}

pub(super) async fn throw_switch(caller: Caller, JsonBody(switch): JsonBody<ThrowSwitch>) -> Reply<KillSwitch> {
    caller.relay(&switch).await
}

pub(super) async fn lift_switch(caller: Caller, Id(id): Id<SwitchId>) -> Reply<KillSwitch> {
    caller.relay(&LiftSwitch { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IncidentFilter {
    status: Option<IncidentStatus>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_incidents(
    caller: Caller,
    Params(IncidentFilter { status, cursor }): Params<IncidentFilter>,
) -> Reply<Page<Incident>> {
    caller.relay(&ListIncidents { status, page: PageRequest { cursor } }).await
}

pub(super) async fn get_incident(caller: Caller, Id(id): Id<IncidentId>) -> Reply<Incident> {
    caller.relay(&GetIncident { id }).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IncidentClosure {
    /// What was found, for whoever reads the incident later.
    note: Option<String>,
}

pub(super) async fn close_incident(
    caller: Caller,
    Id(id): Id<IncidentId>,
    JsonBody(IncidentClosure { note }): JsonBody<IncidentClosure>,
) -> Reply<Incident> {
    caller.relay(&CloseIncident { id, note }).await
}

pub(super) async fn erase_person(caller: Caller, JsonBody(erasure): JsonBody<ErasePerson>) -> Reply<Erasure> {
    caller.relay(&erasure).await
}
