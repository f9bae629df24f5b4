//! One small call to one model, to learn whether its settings work. It needs no bus, and no ledger or budget sees it.

use std::time::{Duration, Instant};

use anyhow::Context as _;
use kit::config::Config;
use schemas::{
    llm::{Complete, Purpose},
    message::Message,
};
use serde_json::Value;

use crate::{
    environment::non_blank,
    failure::Failure,
    providers::{self, embeddings::Embedder},
    reply::Reply,
    roster,
    settings::Settings,
};

const TIME: Duration = Duration::from_secs(60);
const OUTPUT_TOKENS: u64 = 256;

#[derive(Debug)]
pub struct Trial {
    /// The model, its server and where it was configured.
    pub description: String,
    pub elapsed: Duration,
}

/// Every model that `llm` would have, with any that the environment or the demo supplies.
pub fn model_names(config: &Config, variables: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<Vec<String>> {
    Ok(roster::tables(config, &non_blank(variables))?.into_keys().collect())
}

/// Makes no retry. An error is one line that names a remedy and holds no secret.
pub async fn try_model(
    config: &Config,
    name: &str,
    variables: &dyn Fn(&str) -> Option<String>,
) -> anyhow::Result<Trial> {
    let settings = {
        let variables = non_blank(variables);
        let table = roster::tables(config, &variables)?.remove(name);
        let table = table.with_context(|| format!("the configuration has no [models.{name}]"))?;
        Settings::of(name, &table.model, &table.source, &variables)?
    };
    let (provider, embedder, began) = (providers::connect(&settings)?, Embedder::connect(&settings)?, Instant::now());
    let call = async {
        match embedder {
            Some(embedder) => embedder.embed(&["Hello".into()], settings.dimensions).await.map(drop),
            None => converse(&settings, &*provider).await,
        }
    };
    let called = tokio::time::timeout(TIME, call).await;
    called.ok().with_context(|| format!("{settings} gave no whole reply in {} s", TIME.as_secs()))??;
    Ok(Trial { description: settings.to_string(), elapsed: began.elapsed() })
}

async fn converse(settings: &Settings, provider: &dyn providers::Provider) -> Result<(), Failure> {
    let messages = vec![Message::user("Reply with the one word OK.")];
    let request = Complete { messages, ..Complete::aside(Purpose::Turn, "", &Value::Null) };
    let mut reply = Reply::new(&request, |_| {});
    reply.ceiling = Some(settings.max_output_tokens.map_or(OUTPUT_TOKENS, |most| most.min(OUTPUT_TOKENS)));
    provider.stream(&request, &mut reply).await
}
