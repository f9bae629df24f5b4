//! What the web tools share: the guarded client, named connections, and turning a response into text.

mod connection;
mod redaction;
mod search;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use documents::Reader;
use kit::{config::Config, vault::Vault};
use outbound::{AllowList, Client, Limits};
use schemas::call::ToolOutput;
use tokio::sync::Semaphore;

pub(crate) use self::{
    connection::{Connection, Verb},
    search::Search,
};
use crate::{membrane::AdmittedCall, tool::Doubt};

/// Each may hold a whole response in memory.
const CALLS_AT_ONCE: usize = 64;

/// Reads an environment variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
pub(crate) struct Web {
    pub(crate) client: Client,
    pub(crate) reader: Reader,
    pub(crate) connections: Arc<BTreeMap<String, Connection>>,
    pub(crate) search: Option<Arc<Search>>,
    turns: Arc<Semaphore>,
    vault: Option<Vault>,
}

impl Web {
    /// Checks the settings and reads the secrets. It opens no connection.
    pub(crate) fn new(config: &Config) -> anyhow::Result<Self> {
        Self::with_variables(config, &kit::config::variable)
    }

    fn with_variables(config: &Config, variables: Variables) -> anyhow::Result<Self> {
        // A little past the membrane's limit, which says more about what happened.
        let time = Duration::from_secs(config.tools.timeout_seconds.get().saturating_add(1));
        let limits = Limits { bytes: usize::from(config.web.max_megabytes.get()) << 20, time };
        let client = Client::new(AllowList::parse(&config.web.allow).context("`web.allow`")?, limits);
        let mut connections = BTreeMap::new();
        for (name, settings) in &config.connections {
            let is_word =
                !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter));
            ensure!(is_word, "the name of the connection {name:?} must be letters, digits, - and _");
            let connection = Connection::configured(settings, &client, variables);
            connections.insert(name.clone(), connection.with_context(|| format!("[connections.{name}]"))?);
        }
        let search = config.web.search.as_ref().map(|settings| Search::new(settings, &client, variables).map(Arc::new));
        Ok(Self {
            search: search.transpose().context("[web.search]")?,
            connections: connections.into(),
            reader: Reader::new(limits),
            turns: Semaphore::new(CALLS_AT_ONCE).into(),
            vault: None,
            client,
        })
    }

    /// Where people's own secrets are.
    pub(crate) fn with_vault(self, vault: &Vault) -> Self {
        Self { vault: Some(vault.clone()), ..self }
    }

    /// The connection with its caller's own secret, if it takes one.
    pub(crate) async fn as_caller<'a>(
        &self,
        call: &AdmittedCall,
        name: &str,
        connection: &'a Connection,
    ) -> anyhow::Result<Cow<'a, Connection>> {
        let Some((auth, vault)) = connection.personal.as_ref().zip(self.vault.as_ref()) else {
            return Ok(Cow::Borrowed(connection));
        };
        let secret = vault.of(call.context()).open().await?.remove(name);
        let missing = || {
            format!(
                "the person you act for has no secret for {name}; they can add one with `chancery connections set {name}`"
            )
        };
        let mut own = connection.clone();
        own.attach(secret.with_context(missing)?, auth)?;
        Ok(Cow::Owned(own))
    }

    /// Does a call's work when its turn comes, unless the call is stopped. A failure can quote a server, so it is
    /// untrusted too.
    pub(crate) async fn run(
        &self,
        call: &AdmittedCall,
        if_stopped: anyhow::Error,
        work: impl Future<Output = anyhow::Result<String>>,
    ) -> anyhow::Result<ToolOutput> {
        let in_turn = async {
            let _turn = self.turns.acquire().await?;
            work.await
        };
        match call.stop().run_until_cancelled(in_turn).await {
            Some(Ok(text)) => Ok(ToolOutput::untrusted(text)),
            Some(Err(error)) if error.is::<Doubt>() => Err(error),
            Some(Err(error)) => Ok(ToolOutput { is_error: true, ..ToolOutput::untrusted(format!("{error:#}")) }),
            None => Err(if_stopped),
        }
    }
}

/// Checks the settings of the web tools. An error names the one to mend.
pub fn check_web(config: &Config) -> anyhow::Result<()> {
    Web::new(config).map(drop)
}

/// The environment variables that hold the secrets of the web tools.
pub fn web_variables(config: &Config) -> Vec<String> {
    let connections = config.connections.values().map(|connection| &connection.secret_env);
    connections.chain(config.web.search.iter().map(|search| &search.api_key_env)).flatten().cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn connection(extra: Value) -> Value {
        let mut settings = json!({"base_url": "http://127.0.0.1:1/v1"});
        settings.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        json!({"connections": {"crm": settings}})
    }

    #[test]
    fn a_bad_setting_is_named_and_a_secret_is_not() {
        for (config, words) in [
            (json!({"web": {"allow": ["*"]}}), "`web.allow`: entry 1"),
            (json!({"web": {"search": {"provider": "searxng"}}}), "[web.search]: set `base_url`"),
            (json!({"web": {"search": {"provider": "brave", "base_url": "http://127.0.0.1:1"}}}), "`api_key_env`"),
            (connection(json!({"base_url": "127.0.0.1:1"})), "[connections.crm]: `base_url`"),
            (connection(json!({"base_url": "http://me:hunter2@127.0.0.1:1"})), "must not hold a user name"),
            (connection(json!({"base_url": "http://127.0.0.1:1?key=hunter2"})), "auth = { query"),
            (connection(json!({"methods": ["TRACE"]})), "\"TRACE\" is not one of"),
            (connection(json!({"secret_env": "UNSET"})), "UNSET is not set"),
            (connection(json!({"secret_env": "sk-hunter2"})), "not the key"),
            (connection(json!({"auth": "bearer"})), "`secret_env` or `secret_file`"),
            (connection(json!({"secret_env": "KEY", "auth": {"header": "X Key"}})), "not a header's name"),
            (connection(json!({"headers": {"Authorization": "Bearer hunter2"}})), "`secret_env` or `secret_file`"),
            (connection(json!({"headers": {"X-Note": "hunter2\n"}})), "X-Note"),
        ] {
            let variables = |name: &str| (name == "KEY").then(|| "hunter2".to_owned());
            let error = Web::with_variables(&serde_json::from_value(config).unwrap(), &variables).err().unwrap();
            let error = format!("{error:#}");
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }
}
