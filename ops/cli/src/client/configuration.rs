//! `chancery config`.

use anyhow::Result;
use serde_json::Value;

use super::{Format, api::Api, screen};

pub(super) async fn show(format: Format, api: &Api) -> Result<()> {
    let mut configuration: Value = api.get("/v1/configuration").await?;
    if format.json {
        return screen::print_json(&configuration);
    }
    drop_unset(&mut configuration);
    Ok(screen::print(&schemas::text::escape_controls(&toml::to_string(&configuration)?))?)
}

/// TOML has no null.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}
