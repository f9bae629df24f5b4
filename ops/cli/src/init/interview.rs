//! What `init` needs to know. On a terminal it asks for whatever the options leave open.

use std::io::{self, IsTerminal};

use anstream::{eprint, eprintln};
use anyhow::{Context as _, bail, ensure};
use kit::config::{Model, Provider, checked_key, variable};
use llm::{PRESETS, Preset};
use secrecy::SecretString;

use crate::secret_command::read_hidden;

#[derive(clap::Args)]
pub(super) struct Answers {
    /// openai, anthropic, gemini, openrouter, groq, azure, or other for any Chat Completions server
    #[arg(long)]
    provider: Option<String>,
    /// The provider's name for the model, or Azure's for the deployment
    #[arg(long)]
    model: Option<String>,
    /// The server's address, if it is not the provider's own
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

#[derive(Clone, Copy)]
enum Choice {
    Hosted(&'static Preset),
    Azure,
    Other,
}

impl Choice {
    fn all() -> impl Iterator<Item = Self> {
        PRESETS.iter().map(Self::Hosted).chain([Self::Azure, Self::Other])
    }

    fn label(self) -> &'static str {
        match self {
            Self::Hosted(preset) => preset.label,
            Self::Azure => "Azure OpenAI",
            Self::Other => "Other: llama.cpp, Ollama, vLLM or any Chat Completions server",
        }
    }

    fn key_variable(self) -> &'static str {
        match self {
            Self::Hosted(preset) => preset.key_variable,
            Self::Azure => "AZURE_OPENAI_API_KEY",
            Self::Other => "CHANCERY_MODEL_KEY",
        }
    }

    fn name(self) -> String {
        match self {
            Self::Hosted(preset) => preset.key_variable.trim_end_matches("_API_KEY").to_lowercase(),
            Self::Azure => "azure".into(),
            Self::Other => "other".into(),
        }
    }

    /// By its number in the menu, its name or its label.
    fn parse(typed: &str) -> anyhow::Result<Self> {
        let typed = typed.trim().to_lowercase();
        let is_meant = |(choice, number): &(Self, u8)| {
            [number.to_string(), choice.name(), choice.label().to_lowercase()].contains(&typed)
        };
        let names = || Self::all().map(Self::name).collect::<Vec<_>>().join(", ");
        let (choice, _) = Self::all().zip(1..).find(is_meant).with_context(|| format!("choose one of {}", names()))?;
        Ok(choice)
    }

    fn ask() -> anyhow::Result<Self> {
        if io::stdin().is_terminal() {
            Self::all().zip(1..).for_each(|(choice, number)| eprintln!("  {number}. {}", choice.label()));
        }
        loop {
            match Self::parse(&ask("Provider", "--provider", None)?) {
                Ok(choice) => return Ok(choice),
                Err(error) => eprintln!("{error}"),
            }
        }
    }
}

impl Answers {
    /// The model's table, and its key if that is new.
    pub(super) fn complete(self) -> anyhow::Result<(Model, Option<SecretString>)> {
        let choice = self.provider.map_or_else(Choice::ask, |typed| Choice::parse(&typed))?;
        let name = |question, usual| self.model.map_or_else(|| ask(question, "--model", usual), Ok);
        let mut model = if let Choice::Hosted(preset) = choice {
            let table = preset.table(Some(&name("Model", Some(preset.model))?), &variable);
            Model { base_url: self.base_url.or(table.base_url), ..table }
        } else {
            let (provider, address, question) = match choice {
                Choice::Azure => (Provider::Azure, "Endpoint, such as https://NAME.openai.azure.com", "Deployment"),
                _ => (Provider::Openai, "Address, such as http://127.0.0.1:11434/v1", "Model"),
            };
            let base_url = Some(self.base_url.map_or_else(|| ask(address, "--base-url", None), Ok)?);
            Model { provider, base_url, model: Some(name(question, None)?), ..Model::default() }
        };

        let key_variable = choice.key_variable();
        let is_at_hand = variable(key_variable).is_some_and(|key| !key.trim().is_empty());
        let typed = read_hidden(&match choice {
            _ if is_at_hand => format!("Key (Enter uses {key_variable}): "),
            Choice::Other => "Key (Enter if it needs none): ".into(),
            _ => "Key: ".into(),
        })?;
        let key = (!typed.trim().is_empty()).then(|| checked_key(&typed)).transpose()?;
        model.api_key_env = (key.is_some() || is_at_hand).then(|| key_variable.into());
        ensure!(
            model.api_key_env.is_some() || matches!(choice, Choice::Other),
            "{} needs a key: type it, pipe it in, or set {key_variable}",
            choice.label()
        );
        Ok((model, key))
    }
}

/// Away from a terminal, standard input is kept for the key.
fn ask(question: &str, option: &str, usual: Option<&str>) -> anyhow::Result<String> {
    if !io::stdin().is_terminal() {
        return usual.map(String::from).with_context(|| format!("there is no terminal to ask at, so give {option}"));
    }
    loop {
        eprint!("{question}{}: ", usual.map(|usual| format!(" [{usual}]")).unwrap_or_default());
        let Some(line) = io::stdin().lines().next().transpose()? else { bail!("nothing was saved") };
        if let Some(answer) = Some(line.trim()).filter(|answer| !answer.is_empty()).or(usual) {
            return Ok(answer.into());
        }
    }
}
