//! The models of a running service, each with its driver, its rest and its provider's limits.

mod listing;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use bus::Request;
use kit::config::Config;
pub(crate) use listing::{list_models, watch};
use schemas::{
    Problem,
    llm::Complete,
    models::{AUTO, Health, Tier, Traits},
    text,
};
use secrecy::ExposeSecret;

use crate::{
    environment::Variables,
    estimate,
    failure::Failure,
    gate::{Gate, Limits, Slot},
    providers::{self, Provider, embeddings::Embedder},
    rest::Rest,
    roster::Roster,
    settings::Settings,
};

pub(crate) struct Model {
    pub settings: Settings,
    pub provider: Box<dyn Provider>,
    /// Only an embeddings model has one.
    pub embedder: Option<Embedder>,
    pub rest: Rest,
    pub gate: Arc<Gate>,
}

impl Model {
    fn connect(settings: Settings, rest: Duration, gate: Arc<Gate>) -> anyhow::Result<Self> {
        let (provider, embedder) = (providers::connect(&settings)?, Embedder::connect(&settings)?);
        Ok(Self { settings, provider, embedder, rest: Rest::new(rest), gate })
    }

    /// Waits under the provider's limits. With `has_stand_in`, it fails if the model is resting by then, so that a
    /// queue does not meet the same outage one call after another.
    pub(crate) async fn turn(
        &self,
        request: &Request<Complete>,
        has_stand_in: bool,
    ) -> Result<Option<Slot<'_>>, Failure> {
        if !self.gate.is_limited() {
            return Ok(None);
        }
        let slot = self.gate.enter(&request.context.org, estimate::input_tokens(&request.body)).await?;
        match self.rest.health(Instant::now()) {
            (Health::Resting, Some(spell)) if has_stand_in => {
                Err(Failure::new(spell.outage.into(), format!("is resting ({})", spell.outage)))
            }
            _ => Ok(slot),
        }
    }
}

pub(crate) struct Models {
    ready: BTreeMap<String, Model>,
    roster: Roster,
    rest: Duration,
}

impl Models {
    pub(crate) fn connect(config: &Config, variables: Variables) -> anyhow::Result<Self> {
        let mut roster = Roster::resolve(config, variables)?;
        let (gates, mut ready) = (gates(&roster), BTreeMap::new());
        let rest = Duration::from_secs(config.routing.rest_seconds.get().into());
        for (settings, gate) in std::mem::take(&mut roster.models).into_iter().zip(gates) {
            ready.insert(settings.name.clone(), Model::connect(settings, rest, gate)?);
        }
        for (name, fault) in &roster.faults {
            tracing::warn!(model = name, "a model cannot be used: {fault}");
        }
        Ok(Self { ready, roster, rest })
    }

    /// The names of those that an organisation can bring a key for.
    pub(crate) fn keyed(&self) -> impl Iterator<Item = &String> {
        let takes_key = |model: &Model| {
            model
                .settings
                .server
                .as_ref()
                .is_some_and(|at| at.base_url.username().is_empty() && at.base_url.password().is_none())
        };
        self.ready.iter().filter(move |(_, model)| takes_key(model)).map(|(name, _)| name)
    }

    /// One of them, on another account at the same server.
    pub(crate) fn with_key(&self, name: &str, key: &str) -> anyhow::Result<Model> {
        let mut table = self.roster.tables[name].model.clone();
        (table.api_key_env, table.api_key_file) = (Some("KEY".into()), None);
        let source = format!("the organisation's own provider key for `{name}`");
        let settings = Settings::of(name, &table, &source, &|_| Some(key.into()))?;
        Model::connect(settings, self.rest, Arc::new(Gate::new(Limits::default())))
    }

    /// The name that a task goes by, or `None` if its tier is yet to be chosen.
    pub(crate) fn asked_for<'a>(&'a self, name: Option<&'a str>) -> Option<&'a str> {
        Some(name.unwrap_or(&self.roster.default)).filter(|name| *name != AUTO || self.roster.routes.contains_key(AUTO))
    }

    /// The models that answer to a model's name or a tier, in order. There is at least one.
    pub(crate) fn route(&self, name: &str) -> Result<Vec<&Model>, Problem> {
        let Some(route) = self.roster.routes.get(name) else {
            let known: Vec<_> = self.roster.routes.keys().map(String::as_str).chain([AUTO]).collect();
            let name = text::prefix(name, 64);
            return Err(Problem::invalid(format!("no model is named {name:?}: use one of {}", known.join(", "))));
        };
        self.named(&route[0])?;
        Ok(route.iter().filter_map(|name| self.ready.get(name)).collect())
    }

    /// What a task's requests have to suit, whichever model answers.
    pub(crate) fn traits(&self, name: Option<&str>) -> Result<Traits, Problem> {
        let models = match self.asked_for(name) {
            Some(name) => self.route(name)?,
            None => [self.route(&Tier::Fast.to_string())?, self.route(&Tier::Smart.to_string())?].concat(),
        };
        Ok(traits(&models))
    }

    /// The embeddings model of that name, or else the first by name.
    pub(crate) fn embedder(&self, name: Option<&str>) -> Result<&Model, Problem> {
        let tables = self.roster.tables.iter();
        let known: Vec<_> = tables.filter(|(_, table)| table.model.embeddings).map(|(name, _)| &**name).collect();
        match known.iter().find(|known| name.is_none_or(|name| name == **known)) {
            Some(name) => self.named(name),
            None if known.is_empty() => Err(Problem::invalid("no model has `embeddings = true` in the configuration")),
            None => Err(Problem::invalid(format!("`model` must be an embeddings model: {}", known.join(", ")))),
        }
    }

    /// Whether there is any choice to record.
    pub(crate) fn are_several(&self) -> bool {
        self.ready.values().filter(|model| !model.settings.embeddings).nth(1).is_some()
    }

    pub(crate) fn gates(&self) -> Vec<Arc<Gate>> {
        self.ready.values().map(|model| model.gate.clone()).collect()
    }

    fn named(&self, name: &str) -> Result<&Model, Problem> {
        let fault = || self.roster.faults.get(name).cloned().unwrap_or_default();
        self.ready.get(name).ok_or_else(|| Problem::new(schemas::Code::ModelRejected, fault()))
    }
}

fn traits(models: &[&Model]) -> Traits {
    Traits {
        context_tokens: models.iter().filter_map(|model| model.settings.context_tokens).min(),
        images: models.iter().any(|model| model.settings.images),
        pdfs: models.iter().any(|model| model.settings.pdfs),
    }
}

/// One for each of the roster's models. Providers count by account, so models with one server and key share theirs.
fn gates(roster: &Roster) -> Vec<Arc<Gate>> {
    let mut accounts = HashMap::<_, Limits>::new();
    for settings in &roster.models {
        let limits = accounts.entry(account(settings)).or_default();
        *limits = limits.stricter(Limits::of(&roster.tables[&settings.name].model));
    }
    let gates: HashMap<_, _> = accounts.into_iter().map(|(id, limits)| (id, Arc::new(Gate::new(limits)))).collect();
    roster.models.iter().map(|settings| gates[&account(settings)].clone()).collect()
}

fn account(settings: &Settings) -> Option<(String, Option<&str>)> {
    let server = settings.server.as_ref()?;
    Some((server.base_url.origin().ascii_serialization(), server.key.as_ref().map(ExposeSecret::expose_secret)))
}
