//! Teams and workspaces, whose pages differ only in the instructions.

use askama::Template;
use axum::{
    Extension,
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    GroupId, Page, PageRequest, Problem,
    access::Right,
    groups::{AddGroup, ChangeGroup, GetGroup, Group, GroupFields, GroupKind, ListGroups, RemoveGroup},
};

use super::Fields;
use crate::{
    frame::Section,
    input::{Form, Path, Query},
    show,
    visitor::Visitor,
};

type Kind = Extension<GroupKind>;

pub(super) fn routes() -> Pages {
    let of = |kind: GroupKind| {
        Pages::new()
            .route(&format!("/{kind}s"), get(list).post(add))
            .route(&format!("/{kind}s/{{id}}"), get(one).post(change))
            .route(&format!("/{kind}s/{{id}}/remove"), post(remove))
            .layer(Extension(kind))
    };
    of(GroupKind::Team).merge(of(GroupKind::Workspace))
}

fn tab(kind: GroupKind) -> &'static str {
    if kind == GroupKind::Team { "Teams" } else { "Workspaces" }
}

#[derive(Template)]
#[template(path = "organisation/groups.html")]
struct Groups {
    kind: GroupKind,
    page: Page<Group>,
    may_change: bool,
}

async fn list(visitor: Visitor, Extension(kind): Kind, Query(page): Query<PageRequest>) -> Response {
    let body = async {
        let request = ListGroups { kind, matching: None, window: page.window()? };
        Ok(Groups { kind, page: visitor.read(&request).await?.into(), may_change: visitor.may(Right::Admin) })
    };
    visitor.tab(tab(kind), body).await
}

#[derive(Template)]
#[template(path = "organisation/group.html")]
struct Detail {
    group: Group,
    may_change: bool,
}

async fn one(visitor: Visitor, Extension(kind): Kind, Path(id): Path<GroupId>) -> Response {
    let body = async {
        Ok(Detail { group: visitor.read(&GetGroup { kind, id }).await?, may_change: visitor.may(Right::Admin) })
    };
    visitor.tab(tab(kind), body).await
}

fn read(form: &Fields) -> Result<GroupFields, Problem> {
    let ids = form.all("add").flat_map(|ids| ids.split([',', ';', ' '])).filter(|id| !id.is_empty());
    let (add, remove) = (ids.map(str::parse).collect::<Result<_, _>>()?, form.parsed("remove")?);
    Ok(GroupFields {
        name: form.one("name"),
        instructions: form.one("instructions"),
        add,
        remove,
        ..GroupFields::default()
    })
}

async fn add(visitor: Visitor, Extension(kind): Kind, Form(form): Form<Fields>) -> Response {
    let caller = &visitor.caller;
    let added = async { caller.ask(&AddGroup { ticket: caller.gateway.ticket(), kind, fields: read(&form)? }).await };
    visitor.conclude(Section::ORGANISATION, added.await.map(|group| format!("{kind}s/{}", group.id))).await
}

async fn change(
    visitor: Visitor,
    Extension(kind): Kind,
    Path(id): Path<GroupId>,
    Form(form): Form<Fields>,
) -> Response {
    let path = format!("{kind}s/{id}");
    visitor.back_to(path, async { visitor.caller.ask(&ChangeGroup { kind, id, fields: read(&form)? }).await }).await
}

async fn remove(visitor: Visitor, Extension(kind): Kind, Path(id): Path<GroupId>) -> Response {
    visitor.back_to(format!("{kind}s"), visitor.caller.ask(&RemoveGroup { kind, id })).await
}
