//! Asking SearXNG or Brave, and reading what they answer.

use anyhow::{Context as _, bail, ensure};
use kit::config::{self, Auth, SearchProvider, read_secret};
use outbound::Client;
use schemas::text;
use serde_json::Value;

use super::{Connection, Variables, Verb};

const BRAVE_URL: &str = "https://api.search.brave.com/res/v1";
const MAX_RESULTS: usize = 10;
const MAX_LINE_BYTES: usize = 500;

pub(crate) struct Search {
    provider: SearchProvider,
    connection: Connection,
}

impl Search {
    pub(super) fn new(settings: &config::Search, client: &Client, variables: Variables) -> anyhow::Result<Self> {
        let (provider, base_url) = (settings.provider, settings.base_url.as_deref());
        let key = read_secret("api_key", settings.api_key_env.as_deref(), settings.api_key_file.as_deref(), variables)?;
        let (base_url, auth) = match provider {
            SearchProvider::Searxng => {
                let base_url = base_url.context("set `base_url` to the address of your SearXNG server")?;
                (base_url.trim_end_matches('/').trim_end_matches("/search"), Auth::Bearer)
            }
            SearchProvider::Brave => {
                ensure!(key.is_some(), "Brave needs `api_key_env` or `api_key_file`");
                (base_url.unwrap_or(BRAVE_URL), Auth::Header("X-Subscription-Token".into()))
            }
        };
        let mut connection = Connection::to(base_url, client)?;
        connection.set_header("Accept", "application/json")?;
        if let Some(key) = key {
            connection.attach(key, &auth)?;
        }
        Ok(Self { provider, connection })
    }

    pub(crate) fn host(&self) -> String {
        self.connection.host()
    }

    /// A numbered list of titles, URLs and excerpts.
    pub(crate) async fn find(&self, query: &str) -> anyhow::Result<String> {
        let (path, results, excerpt) = match self.provider {
            SearchProvider::Searxng => ("search?format=json", "/results", "content"),
            SearchProvider::Brave => ("web/search?text_decorations=false", "/web/results", "description"),
        };
        let mut request = self.connection.request(Verb::Get, path)?;
        request.url_mut().query_pairs_mut().append_pair("q", query);
        let answer = self.connection.send(request).await.context("the search failed")?;
        if !answer.status.is_success() {
            let remedy = match (self.provider, answer.status.as_u16()) {
                (SearchProvider::Searxng, 403) => "; the operator must add json to `search.formats` in SearXNG",
                (_, 300..400 | 404) => "; the operator should check `web.search.base_url`",
                _ => "",
            };
            bail!("the search service answered {}{remedy}: {}", answer.status, line(&answer.body));
        }
        let found: Value = serde_json::from_str(&answer.body)
            .context("the search service did not answer in JSON; the operator should check `web.search.base_url`")?;
        let hits = list(found.pointer(results)).iter().filter_map(|hit| Some((hit, hit["url"].as_str()?)));
        let entries = hits.zip(1..=MAX_RESULTS).map(|((hit, url), number)| {
            let field = |name| line(hit[name].as_str().unwrap_or_default());
            format!("{number}. {}\n{}\n{}", field("title"), crate::output::one_line(url), field(excerpt))
        });
        let entries: Vec<_> = entries.collect();
        if !entries.is_empty() {
            return Ok(entries.join("\n\n"));
        }
        // SearXNG answers 200 even if every engine behind it failed.
        let failed = &found["unresponsive_engines"];
        ensure!(list(Some(failed)).is_empty(), "no results, but these engines failed: {}", line(&failed.to_string()));
        Ok("No results.".into())
    }
}

fn list(value: Option<&Value>) -> &[Value] {
    value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn line(words: &str) -> String {
    text::one_line(&text::preview(words.trim(), MAX_LINE_BYTES))
}
