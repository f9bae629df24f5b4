//! What the searches of memories, documents and conversations share.

use anyhow::Result;
use schemas::{memory::Found, text::escape_controls};
use serde::de::DeserializeOwned;

use super::{
    api::Api,
    screen::{self, BOLD, DIM, WAITING, line, paint},
};

#[derive(clap::Args)]
pub(crate) struct Words {
    #[arg(required = true)]
    words: Vec<String>,
    /// At most this many [default: 10]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

impl Words {
    pub(super) async fn search<T: DeserializeOwned>(
        &self,
        api: &Api,
        path: &str,
        collection: Option<String>,
    ) -> Result<T> {
        let limit = self.limit.map(|limit| limit.to_string());
        api.get_with(path, &[("q", Some(self.words.join(" "))), ("limit", limit), ("collection", collection)]).await
    }
}

/// Each result under its title and its id. What the search may have missed goes to standard error.
pub(super) fn results<T>(found: &Found<T>, parts: impl Fn(&T) -> [String; 3]) -> String {
    found.notice.iter().for_each(|notice| screen::note(WAITING, line(notice)));
    if found.items.is_empty() {
        screen::note(DIM, "Nothing was found.");
    }
    found.items.iter().map(|scored| result(parts(&scored.item))).collect()
}

pub(super) fn result([title, id, text]: [String; 3]) -> String {
    let text: String = escape_controls(&text).lines().map(|row| format!("  {row}\n")).collect();
    format!("{}  {}\n{text}", paint(BOLD, line(title)), paint(DIM, id))
}
