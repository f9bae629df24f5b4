//! `chancery dashboard`.

use anyhow::Result;
use schemas::{Timestamp, identity::SignInLink};
use serde_json::json;

use super::{Format, api::Api, screen};
use crate::Target;

/// Standard output holds the link alone, so that a program can open it.
pub(super) async fn run(format: Format, api: &Api) -> Result<()> {
    let link = issue(api).await?;
    format.print(&link, || screen::line(&link.url) + "\n")?;
    if !format.json {
        let expiry = screen::relative(link.expires_at, Timestamp::now());
        screen::tell(&format!("Open it in a browser. It works once, and expires {expiry}.\n"));
    }
    Ok(())
}

pub(crate) async fn sign_in_link(target: &Target) -> Result<String> {
    Ok(issue(&Api::new(target)?).await?.url)
}

async fn issue(api: &Api) -> Result<SignInLink> {
    api.post("/v1/sign-in-links", &json!({})).await
}
