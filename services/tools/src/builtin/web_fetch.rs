//! Reads a URL as text.

use anyhow::{Context as _, bail};
use documents::Content;
use outbound::Url;
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::Outlet,
    text,
};
use serde::Deserialize;

use crate::{
    membrane::AdmittedCall,
    tool::{Plan, Tool},
    web::Web,
};

const MAX_ERROR_PAGE_BYTES: usize = 2000;

pub(super) struct WebFetch(pub(super) Web);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    url: String,
}

impl WebFetch {
    async fn fetch(&self, call: &AdmittedCall, url: Url) -> anyhow::Result<String> {
        let objection = |host: &str| call.perimeter().objection_to(host).filter(|_| url.host_str() != Some(host));
        let response = self.0.client.get_unless(url.clone(), objection).await?;
        let moved = if response.url == url { String::new() } else { format!("[Redirected to {}]\n", response.url) };
        let status = response.status;
        let text = self.0.reader.text_of(Content::of(response)).await;
        if !status.is_success() {
            let page = text::preview(&text.unwrap_or_default(), MAX_ERROR_PAGE_BYTES);
            bail!("the server answered {status}\n{moved}{page}");
        }
        let text = text.context("cannot read the response")?;
        Ok(moved + if text.is_empty() { "[The response is empty.]" } else { &text })
    }
}

impl Tool for WebFetch {
    type Arguments = Arguments;
    const NAME: &str = "web_fetch";
    const DESCRIPTION: &str = "Read a web page, PDF or text file at a URL.";
    const TIER: Tier = Tier::Network;
    const IDEMPOTENT: bool = true;

    fn sends(&self) -> Outlet {
        Outlet::Url
    }

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        Ok(format!("Fetch {}", outbound::parse_url(&arguments.url)?).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let url = outbound::parse_url(&arguments.url)?;
        self.0.run(call, anyhow::anyhow!("the page had not been fetched and read"), self.fetch(call, url)).await
    }
}
