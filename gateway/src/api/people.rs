//! People and service accounts.

use axum::{Json, http::request::Parts};
use schemas::{
    ActorId, Page, PageRequest,
    identity::{Principal, SignInLink},
    people::{AddPerson, ChangePerson, GetPerson, ListPeople, Person, PersonFields, RemovePerson},
};

use crate::{
    body::JsonBody,
    caller::Caller,
    failure::Reply,
    params::{Id, Paging, Params},
};

pub(super) async fn get_caller(Caller { context, .. }: Caller) -> Reply<Principal> {
    Ok(Json(Principal { org: context.org, actor: context.actor, access: context.access.unwrap_or_default() }))
}

pub(super) async fn list_people(caller: Caller, Params(paging): Params<Paging>) -> Reply<Page<Person>> {
    Ok(Json(
        caller.ask(&ListPeople { window: PageRequest::from(paging).window()?, ..ListPeople::default() }).await?.into(),
    ))
}

pub(super) async fn add_person(caller: Caller, JsonBody(fields): JsonBody<PersonFields>) -> Reply<Person> {
    caller.relay(&AddPerson { ticket: caller.gateway.ticket(), fields }).await
}

pub(super) async fn get_person(caller: Caller, Id(id): Id<ActorId>) -> Reply<Person> {
    caller.relay(&GetPerson { id }).await
}

pub(super) async fn change_person(
    caller: Caller,
    Id(id): Id<ActorId>,
    JsonBody(fields): JsonBody<PersonFields>,
) -> Reply<Person> {
    caller.relay(&ChangePerson { id, fields }).await
}

pub(super) async fn remove_person(caller: Caller, Id(id): Id<ActorId>) -> Reply<Person> {
    caller.relay(&RemovePerson { id }).await
}

pub(super) async fn invite_person(caller: Caller, Id(id): Id<ActorId>, request: Parts) -> Reply<SignInLink> {
    Ok(Json(caller.invite(&request, id).await?))
}
