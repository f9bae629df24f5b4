//! The organisation: its people, groups, keys, secrets, chat bots, outside tools and logs.

mod gateways;
mod groups;
mod keys;
mod logs;
mod orgs;
mod outside;
mod people;
mod secrets;

use askama::Template;
use axum::response::Response;
use gateway::Pages;
use schemas::{Context, Problem, access::Right};
use serde::Deserialize;

use crate::{frame::Section, tabs::Tabs, visitor::Visitor};

const TABS: Tabs = Tabs {
    section: Section::ORGANISATION,
    pages: &[
        ("People", "people", Right::Read),
        ("Teams", "teams", Right::Read),
        ("Workspaces", "workspaces", Right::Read),
        ("API keys", "keys", Right::Read),
        ("Secrets", "secrets", Right::Read),
        ("Chat bots", "gateways", Right::Read),
        ("MCP and workers", "mcp-servers", Right::Read),
        ("Audit log", "audit", Right::Audit),
        ("Sign-ins", "sign-ins", Right::Read),
        ("Organisations", "organisations", Right::Installation),
    ],
};

pub(crate) fn routes() -> Pages {
    [
        people::routes(),
        groups::routes(),
        keys::routes(),
        secrets::routes(),
        gateways::routes(),
        outside::routes(),
        logs::routes(),
        orgs::routes(),
    ]
    .into_iter()
    .fold(Pages::new(), Pages::merge)
}

/// A form whose names may repeat, as those of checkboxes do.
#[derive(Deserialize)]
#[serde(transparent)]
struct Fields(Vec<(String, String)>);

impl Fields {
    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(field, _)| field == name).map(|(_, value)| value.trim())
    }

    fn one(&self, name: &str) -> Option<String> {
        self.all(name).next().map(Into::into)
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str) -> Result<Vec<T>, Problem> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Problem::invalid(format!("`{name}` cannot be {:?}", schemas::text::preview(text, 60))))
        };
        self.all(name).filter(|text| !text.is_empty()).map(parse).collect()
    }
}

#[derive(Template)]
#[template(path = "organisation/heading.html")]
struct Heading<'a> {
    context: &'a Context,
}

/// A key or a link, on the one page that ever shows it.
#[derive(Template)]
#[template(path = "organisation/issued.html")]
struct Issued {
    heading: String,
    secret: String,
    advice: String,
    back: String,
}

impl Visitor {
    async fn tab<T: Template>(&self, tab: &str, body: impl Future<Output = Result<T, Problem>>) -> Response {
        TABS.show(self, Heading { context: &self.caller.context }, tab, body).await
    }

    async fn back_to<T>(&self, path: String, change: impl Future<Output = Result<T, Problem>>) -> Response {
        self.conclude(Section::ORGANISATION, change.await.map(|_| path)).await
    }
}
