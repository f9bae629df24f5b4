//! `chancery models`.

use anyhow::Result;
use schemas::models::{Health, NamedModel};

use super::{
    Format,
    api::Api,
    screen::{BAD, DIM, GOOD, WAITING},
    table::{self, Cell},
};

pub(super) async fn list(format: Format, api: &Api) -> Result<()> {
    let models: Vec<NamedModel> = api.list("/v1/llm/models", &[], None).await?;
    let header = ["NAME", "PROVIDER", "MODEL", "USE", "FAILOVER", "HEALTH", "NOTE"];
    table::print(&models, format.json, "No models.", header, |model| {
        let style = match model.health {
            Health::Untried => DIM,
            Health::Healthy => GOOD,
            Health::Probing => WAITING,
            Health::Resting | Health::Misconfigured => BAD,
        };
        [
            Cell::new(&model.name),
            Cell::new(&model.provider),
            Cell::new(&model.model),
            Cell::new(model.uses().join(", ")),
            Cell::new(model.failover.join(", ")),
            Cell::styled(style, model.health),
            Cell::prose(&note(model)),
        ]
    })
}

fn note(model: &NamedModel) -> String {
    let left = model.resting_until.map(|until| until.since(schemas::Timestamp::now()).as_secs() + 1);
    match (model.outage, left) {
        (Some(outage), Some(seconds)) => format!("{outage}, {seconds} s more"),
        (Some(outage), None) => outage.to_string(),
        (None, _) => model.fault.clone().unwrap_or_default(),
    }
}
