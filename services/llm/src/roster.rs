//! Which models there are, and which of them answer to each name, in order.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use kit::config::{Config, Model, Provider, Routing};
use schemas::models::{AUTO, Tier};

use crate::{
    environment::{self, Variables},
    settings::Settings,
};

const DEFAULT: &str = "default";

/// A model as it was written, and where.
pub(crate) struct Table {
    pub model: Model,
    pub source: String,
    pub tiers: Vec<Tier>,
}

pub(crate) struct Roster {
    pub tables: BTreeMap<String, Table>,
    /// Those whose settings are sound.
    pub models: Vec<Settings>,
    /// What is wrong with the rest. No task comes to them unless it names them.
    pub faults: BTreeMap<String, String>,
    /// For each tier and each model that converses, the models to try. None is empty.
    pub routes: BTreeMap<String, Vec<String>>,
    /// A key of `routes`, or `auto`.
    pub default: String,
}

impl Roster {
    pub(crate) fn resolve(config: &Config, variables: Variables) -> anyhow::Result<Self> {
        let tables = tables(config, variables)?;
        let default = config.routing.model.as_deref().unwrap_or(DEFAULT).to_owned();
        let mut routes = BTreeMap::new();
        for name in tables.iter().filter(|(_, table)| !table.model.embeddings).map(|(name, _)| name) {
            routes.insert(name.clone(), route(&tables, std::slice::from_ref(name), "")?);
        }
        for (tier, members) in members(&config.routing) {
            if !members.is_empty() {
                routes.insert(tier.to_string(), route(&tables, members, &format!("[routing]: `{tier}`"))?);
            }
        }
        let is_known = routes.contains_key(&default) || default == AUTO || default.parse::<Tier>().is_ok();
        ensure!(is_known, "[routing]: `model`{}", not_among(&default, &tables));
        // A tier with no models of its own still answers, so that a task written for two models runs on one.
        let spare = [&default, DEFAULT, "smart", "fast"].into_iter().find_map(|name| routes.get(name)).cloned();
        let Some(spare) = spare else { bail!("[routing]: `model` is {default}, so list models in `fast` or `smart`") };
        for tier in [Tier::Fast, Tier::Smart] {
            routes.entry(tier.to_string()).or_insert_with(|| spare.clone());
        }

        let needed: BTreeSet<_> =
            [&default, "fast", "smart"].into_iter().filter_map(|name| routes.get(name)).flatten().collect();
        let (mut models, mut faults) = (Vec::new(), BTreeMap::new());
        for (name, table) in &tables {
            match Settings::of(name, &table.model, &table.source, variables) {
                Ok(settings) => models.push(settings),
                Err(error) if needed.contains(name) => return Err(error),
                Err(error) => drop(faults.insert(name.clone(), error.to_string())),
            }
        }
        Ok(Self { tables, models, faults, routes, default })
    }

    /// One line about what answers a task that names no model.
    pub(crate) fn describe(&self) -> String {
        let names = |route: &str| self.routes.get(route).map(Vec::as_slice).unwrap_or_default();
        let Some((first, rest)) = names(&self.default).split_first() else {
            return format!(
                "chosen for each task (fast: {}; smart: {})",
                names("fast").join(", "),
                names("smart").join(", ")
            );
        };
        let first: String = self.models.iter().filter(|model| model.name == *first).map(Settings::to_string).collect();
        if rest.is_empty() { first } else { format!("{first}, then {}", rest.join(", ")) }
    }
}

/// The configuration's models, and one named `default` from the environment if it wants one and has none.
pub(crate) fn tables(config: &Config, variables: Variables) -> anyhow::Result<BTreeMap<String, Table>> {
    let routing = &config.routing;
    let table = |name: &str, model, source| {
        let tiers = members(routing).into_iter().filter(|(tier, members)| match members {
            [] => tier.to_string() == name,
            members => members.iter().any(|member| member == name),
        });
        (name.to_owned(), Table { model, source, tiers: tiers.map(|(tier, _)| tier).collect() })
    };
    let written = config.models.iter().map(|(name, model)| table(name, model.clone(), format!("[models.{name}]")));
    let mut tables: BTreeMap<_, _> = written.collect();
    let stand_ins = config.models.values().flat_map(|model| &model.failover);
    let mut named = routing.model.iter().chain(&routing.fast).chain(&routing.smart).chain(stand_ins);
    let other = config.models.iter().find(|(_, model)| !model.embeddings).map(|(name, _)| name);
    let is_wanted = routing.model.is_none() || other.is_none() || named.any(|name| name == DEFAULT);
    if let Some(default) = config.models.get(DEFAULT) {
        ensure!(!default.embeddings, "[models.default] answers tasks: give the embeddings model another name");
    } else if is_wanted {
        let (model, source) = match (environment::model(variables)?, other) {
            (Some(found), _) => found,
            (None, None) => (Model { provider: Provider::Demo, ..Model::default() }, "the demo"),
            (None, Some(other)) => {
                bail!(
                    "no model is the default: rename [models.{other}] to [models.default], or set `model` in [routing]"
                )
            }
        };
        tables.extend([table(DEFAULT, model, source.into())]);
    }
    Ok(tables)
}

fn members(routing: &Routing) -> [(Tier, &[String]); 2] {
    [(Tier::Fast, &routing.fast), (Tier::Smart, &routing.smart)]
}

/// `first`, and then their `failover` lists. A stand-in's own list is not followed, so a table shows all the places
/// where its conversations can go.
fn route(tables: &BTreeMap<String, Table>, first: &[String], place: &str) -> anyhow::Result<Vec<String>> {
    let own = first.iter().map(|name| (name, place.to_owned()));
    let stand_ins = first
        .iter()
        .filter_map(|name| tables.get(name))
        .flat_map(|table| table.model.failover.iter().map(|name| (name, format!("{}: `failover`", table.source))));
    let mut route = Vec::new();
    for (name, place) in own.chain(stand_ins) {
        let converses = tables.get(name).is_some_and(|table| !table.model.embeddings);
        ensure!(converses, "{place}{}", not_among(name, tables));
        if !route.contains(name) {
            route.push(name.clone());
        }
    }
    Ok(route)
}

fn not_among(name: &str, tables: &BTreeMap<String, Table>) -> String {
    let known: Vec<_> = tables.iter().filter(|(_, table)| !table.model.embeddings).map(|(name, _)| &**name).collect();
    format!(" names {name:?}, which is none of the models that converse ({})", known.join(", "))
}
