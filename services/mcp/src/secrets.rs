//! A server may echo what it was given, and an error may quote its address.

use std::cmp::Reverse;

use schemas::mcp::ServerSettings;
use serde_json::json;

use crate::store::Grant;

/// A shorter value, such as `1` or `debug`, is no secret, and would be found in any text.
const SHORTEST: usize = 12;
/// The scheme, the nothing between its slashes, and the host.
const PIECES_BEFORE_PATH: usize = 3;

pub(crate) fn names_secret(name: &str) -> bool {
    ["KEY", "TOKEN", "SECRET", "PASS", "AUTH"].iter().any(|word| name.to_uppercase().contains(word))
}

pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn of(settings: &ServerSettings, grant: Option<&Grant>) -> Self {
        let has_login = |value: &str| value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
        let named = settings
            .env
            .iter()
            .chain(&settings.headers)
            .filter(|(name, value)| names_secret(name) || has_login(&value.0));
        let given = named.map(|(_, value)| value).chain(&settings.token).chain(&settings.client_secret);
        let own = match grant {
            Some(Grant::Token(token)) => Some(token.0.clone()),
            Some(Grant::OAuth { credentials, .. }) => {
                json!(credentials)["token_response"]["access_token"].as_str().map(String::from)
            }
            None => None,
        };
        // A header is sent without the white space around it.
        let given = given.map(|secret| secret.0.trim().trim_start_matches("Bearer ").to_owned());
        let secrets = given.chain(own).chain(settings.url.clone()).filter(|secret| secret.len() >= SHORTEST);
        Self::in_every_form(secrets)
    }

    /// Also the pieces of the address, from which a sign-in makes other addresses.
    pub(crate) fn of_sign_in(settings: &ServerSettings) -> Self {
        let pieces = settings.url.iter().flat_map(|url| url.split(['/', '?', '&', '=']).skip(PIECES_BEFORE_PATH));
        let pieces = pieces.filter(|piece| piece.len() >= SHORTEST).map(String::from);
        Self::in_every_form(Self::of(settings, None).0.into_iter().chain(pieces))
    }

    fn in_every_form(secrets: impl Iterator<Item = String>) -> Self {
        let mut forms: Vec<_> = secrets.flat_map(|secret| [inside_json(&secret), secret]).collect();
        // One that holds another, as an address can, would no longer be found once that was struck.
        forms.sort_by_key(|form| Reverse(form.len()));
        forms.dedup();
        Self(forms)
    }

    pub(crate) fn strike(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, "[secret]"))
    }
}

fn inside_json(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or(text).into()
}

#[cfg(test)]
mod tests {
    use schemas::secrets::SecretText;

    use super::*;

    #[test]
    fn a_secret_is_struck_as_it_is_sent_as_json_has_it_and_around_another() {
        let secret = |text: &str| SecretText(text.into());
        let settings = ServerSettings {
            headers: [("X-Key".into(), secret(" pasted-with-its-line\n"))].into(),
            env: [("PASSWORD".into(), secret(r#"with "quotes" in it"#))].into(),
            token: Some(secret("the-same-token")),
            url: Some("https://example.org/hidden-path?key=the-same-token".into()),
            ..ServerSettings::default()
        };
        let echo = json!(["pasted-with-its-line", r#"with "quotes" in it"#, settings.url, "the-same-token", "kept"]);
        let struck = Secrets::of(&settings, None).strike(echo.to_string());
        assert_eq!(struck, r#"["[secret]","[secret]","[secret]","[secret]","kept"]"#);
    }
}
