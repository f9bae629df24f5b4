//! Every organisation, for the installation's owner.

use askama::Template;
use axum::{
    response::Response,
    routing::{get, post},
};
use gateway::Pages;
use schemas::{
    OrgId, Problem,
    access::Right,
    orgs::{FoundedOrg, ListOrgs, NewOrg, Org, Quotas, SetQuotas},
};

use super::{Fields, Issued};
use crate::{
    input::{Form, Path},
    visitor::Visitor,
};

const TAB: &str = "Organisations";
const PATH: &str = "organisations";

pub(super) fn routes() -> Pages {
    Pages::new()
        .route("/organisations", get(list).post(add))
        .route("/organisations/{id}", post(set_quotas))
        .route("/organisations/{id}/key", post(reset_key))
}

#[derive(Template)]
#[template(path = "organisation/orgs.html")]
struct Orgs {
    orgs: Vec<Org>,
    usual: kit::config::Limits,
}

async fn list(visitor: Visitor) -> Response {
    let body = async {
        visitor.caller.context.require(Right::Installation)?;
        Ok(Orgs {
            orgs: visitor.read(&ListOrgs {}).await?.items,
            usual: visitor.caller.gateway.config().limits.clone(),
        })
    };
    visitor.tab(TAB, body).await
}

fn issued(FoundedOrg { org, token }: FoundedOrg) -> Issued {
    let advice = "With it, `chancery dashboard` signs the organisation's owner in.".into();
    Issued { heading: format!("The key that owns {}", org.id), secret: token, advice, back: PATH.into() }
}

async fn add(visitor: Visitor, Form(form): Form<Fields>) -> Response {
    let org = NewOrg { name: form.one("name").unwrap_or_default(), quotas: Quotas::default() };
    visitor.tab(TAB, async { visitor.caller.found_org(org).await.map(issued) }).await
}

async fn reset_key(visitor: Visitor, Path(id): Path<OrgId>) -> Response {
    visitor.tab(TAB, async { visitor.caller.reset_org_key(id).await.map(issued) }).await
}

async fn set_quotas(visitor: Visitor, Path(id): Path<OrgId>, Form(form): Form<Fields>) -> Response {
    let change = async {
        let quota = |name| Ok::<_, Problem>(form.parsed(name)?.pop());
        let quotas = Quotas {
            tasks_per_minute: quota("tasks_per_minute")?,
            concurrent_tasks: quota("concurrent_tasks")?,
            queued_tasks: quota("queued_tasks")?,
        };
        visitor.caller.ask(&SetQuotas { id, quotas }).await
    };
    visitor.back_to(PATH.into(), change).await
}
