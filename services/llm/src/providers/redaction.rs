//! Making a provider's words safe to show: providers echo keys in their errors, whole or in part.

use reqwest::Url;
use schemas::text;
use secrecy::{ExposeSecret, SecretString};

/// Any run of this many bytes from a secret is hidden, so a cut or escaped copy is caught too.
const RUN: usize = 8;
const MAX_QUOTE_BYTES: usize = 400;

pub(super) struct Redactor(Vec<SecretString>);

impl Redactor {
    /// Hides `credential`, and the login and query values of `url`, as typed and decoded.
    pub(super) fn new(url: &Url, credential: Option<&str>) -> Self {
        let login = url.password().unwrap_or(url.username());
        let query = url.query().into_iter().flat_map(|query| query.split('&'));
        let query = query.filter(|pair| !pair.starts_with("api-version="));
        let values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        // Shorter values are switches such as `v=1`, and hiding them would garble every message.
        let typed = values.filter(|value| value.len() >= RUN).chain([login]);
        let decode = |typed| percent_encoding::percent_decode_str(typed).decode_utf8_lossy().into_owned();
        let secrets = typed.flat_map(|typed| [typed.to_owned(), decode(typed)]).chain(credential.map(String::from));
        Self(secrets.filter(|secret| !secret.is_empty()).map(SecretString::from).collect())
    }

    /// One short line with no secret and no control character.
    pub(super) fn quote(&self, words: &str) -> String {
        let words = text::prefix(words, 8 * MAX_QUOTE_BYTES);
        let mut hidden = vec![false; words.len()];
        for secret in self.0.iter().map(|secret| secret.expose_secret().as_bytes()) {
            let run = RUN.min(secret.len());
            for (start, window) in words.as_bytes().windows(run).enumerate() {
                if secret.windows(run).any(|piece| piece == window) {
                    hidden[start..start + run].fill(true);
                }
            }
        }
        let mut shown = String::new();
        for (place, character) in words.char_indices() {
            if !hidden[place] {
                shown.push(character);
            } else if !shown.ends_with("[secret]") {
                shown.push_str("[secret]");
            }
        }
        let line = shown.split_whitespace().collect::<Vec<_>>().join(" ");
        text::preview(&text::escape_controls(&line), MAX_QUOTE_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_whole_cut_or_decoded() {
        let url = "http://me:p%40ss@127.0.0.1/v1?v=1&token=query-secret".parse().unwrap();
        let redactor = Redactor::new(&url, Some("sk-0123456789abcdef"));
        assert_eq!(
            redactor.quote("1 sk-0123456789abcdef,\n sk-012345… p@ss p%40ss ?token=query-secret \x1b[2J"),
            "1 [secret], [secret]… [secret] [secret] ?token=[secret] \\u{1b}[2J"
        );
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let redactor = Redactor::new(&"http://127.0.0.1".parse().unwrap(), None);
        for lead in ["", "a", "ab"] {
            let quote = redactor.quote(&format!("{lead}{}", "€".repeat(5000)));
            assert!(quote.ends_with("€…") && quote.len() <= MAX_QUOTE_BYTES + '…'.len_utf8());
        }
    }
}
