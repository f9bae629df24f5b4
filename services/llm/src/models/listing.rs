//! The models and their health, for people and for metrics. Every organisation may read it, so it holds no address
//! and none of a provider's words, which can quote a prompt.

use std::{sync::Arc, time::Instant};

use bus::Request;
use kit::metrics::{add, on_scrape, sample};
use schemas::{
    Page, Problem, Timestamp,
    catalogue::metrics::{MODEL_FAILOVERS, MODEL_RESTING, MODEL_WAITING},
    models::{Health, ListModels, NamedModel, Outage},
};

use super::{Models, traits};
use crate::{Llm, roster::Table};

pub(crate) async fn list_models(llm: Arc<Llm>, _: Request<ListModels>) -> Result<Page<NamedModel>, Problem> {
    let models = &llm.models;
    Ok(Page::whole(models.roster.tables.iter().map(|(name, table)| describe(models, name, table)).collect()))
}

fn describe(models: &Models, name: &str, table: &Table) -> NamedModel {
    let (roster, ready, now) = (&models.roster, models.ready.get(name), Instant::now());
    let (health, spell) = ready.map_or((Health::Misconfigured, None), |model| model.rest.health(now));
    NamedModel {
        name: name.into(),
        provider: table.model.provider.name().into(),
        model: ready.map(|model| &model.settings.model).or(table.model.model.as_ref()).cloned().unwrap_or_default(),
        default: roster.routes.get(&roster.default).is_some_and(|route| route[0] == name),
        tiers: table.tiers.clone(),
        failover: table.model.failover.clone(),
        embeddings: table.model.embeddings,
        traits: traits(ready.as_slice()),
        health,
        outage: spell.map(|spell| spell.outage),
        resting_until: spell.filter(|spell| now < spell.until).map(|spell| Timestamp::now() + (spell.until - now)),
        fault: roster.faults.get(name).cloned(),
    }
}

pub(crate) fn watch(llm: &Arc<Llm>) {
    // Prometheus sees no increase in a series that begins at 1.
    for name in llm.models.ready.keys() {
        Outage::NAMES.iter().for_each(|cause| add(MODEL_FAILOVERS, [name, cause], 0.0));
    }
    on_scrape(llm, |llm| async move {
        let samples = llm.models.ready.iter().flat_map(|(name, model)| {
            let is_resting = model.rest.health(Instant::now()).1.is_some();
            [
                sample(MODEL_RESTING, [name], is_resting.into()),
                sample(MODEL_WAITING, [name], model.gate.waiting() as f64),
            ]
        });
        Ok(samples.collect())
    });
}
