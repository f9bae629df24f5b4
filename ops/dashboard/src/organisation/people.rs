//! People and service accounts.

use askama::Template;
use axum::{
    http::request::Parts,
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    ActorId, Page, PageRequest, Problem,
    access::{Right, Role},
    erasure::{ErasePerson, Erasure},
    people::{AddPerson, ChangePerson, GetPerson, ListPeople, Person, PersonFields, RemovePerson},
};

use super::{Fields, Issued};
use crate::{
    frame::Section,
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

const TAB: &str = "People";

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/people", get(list).post(add))
        .route("/people/{id}", get(one).post(change))
        .route("/people/{id}/invite", post(invite))
        .route("/people/{id}/erase", post(erase))
        .route("/people/{id}/remove", post(remove))
}

/// Those that the visitor may give. None, if they manage no one.
fn roles(visitor: &Visitor) -> Vec<Role> {
    Role::ALL
        .iter()
        .copied()
        .filter(|role| visitor.may(Right::Admin) && *role <= visitor.caller.context.role())
        .collect()
}

#[derive(Template)]
#[template(path = "organisation/people.html")]
struct People {
    page: Page<Person>,
    roles: Vec<Role>,
}

async fn list(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let body = async {
        let request = ListPeople { window: page.window()?, ..ListPeople::default() };
        Ok(People { page: visitor.read(&request).await?.into(), roles: roles(&visitor) })
    };
    visitor.tab(TAB, body).await
}

#[derive(Template)]
#[template(path = "organisation/person.html")]
struct Account {
    person: Person,
    roles: Vec<Role>,
}

async fn one(visitor: Visitor, Path(id): Path<ActorId>) -> Response {
    let body = async { Ok(Account { person: visitor.read(&GetPerson { id }).await?, roles: roles(&visitor) }) };
    visitor.tab(TAB, body).await
}

fn read(form: &Fields) -> Result<PersonFields, Problem> {
    let tools = form
        .one("tools")
        .map(|tools| tools.split([',', ';', ' ']).filter(|tool| !tool.is_empty()).map(Into::into).collect());
    Ok(PersonFields {
        name: form.one("name"),
        email: form.one("email"),
        manager: form.one("manager"),
        role: form.parsed("role")?.pop(),
        is_service: form.parsed("is_service")?.pop(),
        disabled: form.parsed("disabled")?.pop(),
        tools,
        ..PersonFields::default()
    })
}

async fn add(visitor: Visitor, Form(form): Form<Fields>) -> Response {
    let caller = &visitor.caller;
    let added = async { caller.ask(&AddPerson { ticket: caller.gateway.ticket(), fields: read(&form)? }).await };
    visitor.conclude(Section::ORGANISATION, added.await.map(|person| format!("people/{}", person.id))).await
}

async fn change(visitor: Visitor, Path(id): Path<ActorId>, Form(form): Form<Fields>) -> Response {
    visitor
        .back_to(format!("people/{id}"), async { visitor.caller.ask(&ChangePerson { id, fields: read(&form)? }).await })
        .await
}

async fn remove(visitor: Visitor, Path(id): Path<ActorId>) -> Response {
    visitor.back_to("people".into(), visitor.caller.ask(&RemovePerson { id })).await
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<p class="notice good" role="status">Erased {{ erasure.sessions - erasure.pending }} of the {{ erasure.sessions }} sessions of {{ erasure.person }} that had content{% if erasure.memories > 0 %}, and their memories{% endif %}.{% if erasure.pending > 0 %} The rest follow by themselves.{% endif %}</p>"#
)]
struct Erased {
    erasure: Erasure,
}

async fn erase(visitor: Visitor, Path(person): Path<ActorId>) -> Response {
    let request = ErasePerson { person, dry_run: false };
    visitor.tab(TAB, async { Ok(Erased { erasure: visitor.caller.ask(&request).await? }) }).await
}

async fn invite(visitor: Visitor, Path(id): Path<ActorId>, request: Parts) -> Response {
    let body = async {
        let secret = visitor.caller.invite(&request, id.clone()).await?.url;
        let advice = format!("It signs one browser in as {id}, within 7 days.");
        Ok(Issued { heading: format!("An invitation for {id}"), secret, advice, back: format!("people/{id}") })
    };
    visitor.tab(TAB, body).await
}
