//! `chancery tools`.

use anyhow::Result;
use serde_json::Value;

use super::{
    Format,
    api::Api,
    table::{self, Cell},
};

pub(super) async fn list(format: Format, api: &Api) -> Result<()> {
    let tools: Vec<Value> = api.list("/v1/tools", &[], None).await?;
    table::print(&tools, format.json, "No tools.", ["NAME", "TIER", "DESCRIPTION"], |tool| {
        let [name, tier, description] =
            ["name", "tier", "description"].map(|key| tool[key].as_str().unwrap_or_default());
        let first_sentence = description.split_once(". ").map_or(description, |(first, _)| first);
        [Cell::new(name), Cell::new(tier), Cell::prose(first_sentence.trim_end_matches('.'))]
    })
}
