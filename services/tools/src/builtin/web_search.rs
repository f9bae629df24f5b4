//! Searches the web, through the service that the operator chose.

use std::sync::Arc;

use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::Outlet,
};
use serde::Deserialize;

use crate::{
    membrane::AdmittedCall,
    tool::{Plan, Tool},
    web::{Search, Web},
};

pub(super) struct WebSearch(pub(super) Web, pub(super) Arc<Search>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    query: String,
}

impl Arguments {
    fn query(&self) -> anyhow::Result<&str> {
        let query = self.query.trim();
        anyhow::ensure!((1..=400).contains(&query.chars().count()), "`query` must be 1 to 400 characters long");
        Ok(query)
    }
}

impl Tool for WebSearch {
    type Arguments = Arguments;
    const NAME: &str = "web_search";
    const DESCRIPTION: &str = "Search the web.";
    const TIER: Tier = Tier::Network;
    const IDEMPOTENT: bool = true;

    fn sends(&self) -> Outlet {
        Outlet::Host { host: self.1.host() }
    }

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        Ok(format!("Search the web for {}", arguments.query()?).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        self.0.run(call, anyhow::anyhow!("the search service had not answered"), self.1.find(arguments.query()?)).await
    }
}
