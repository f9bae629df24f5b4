//! The configuration in force, with whatever could be a secret left out.
//!
//! It goes by the names of keys and the shapes of values, so a section that is added later is covered too.

use kit::{
    config::{Config, Model},
    telemetry::mask,
};
use schemas::{Problem, access::Right};
use serde_json::{Map, Value};

use crate::Caller;

const HIDDEN: &str = "(hidden)";
/// Tables whose content is passed on as it is, and so may be anything.
const FREE_FORM: [&str; 4] = ["options", "headers", "env", "environment"];
/// Members of those tables whose text only picks a mode.
const HARMLESS: [&str; 3] = ["reasoning_effort", "service_tier", "verbosity"];

impl Caller {
    /// The gateway's configuration, by section. It covers every organisation, so only the installation's owner gets it.
    pub fn configuration(&self) -> Result<Map<String, Value>, Problem> {
        self.context.require(Right::Installation)?;
        without_secrets(self.gateway.config().clone())
    }
}

fn without_secrets(mut config: Config) -> Result<Map<String, Value>, Problem> {
    for model in config.models.values_mut() {
        model.first_byte_seconds = model.first_byte_seconds.or(Model::FIRST_BYTE_SECONDS.try_into().ok());
        model.next_byte_seconds = model.next_byte_seconds.or(Model::NEXT_BYTE_SECONDS.try_into().ok());
        model.retries.get_or_insert(Model::RETRIES);
    }
    config.telemetry.sample_ratio.get_or_insert(1.0);
    let mut sections: Map<_, _> =
        serde_json::to_value(config).and_then(serde_json::from_value).map_err(Problem::internal)?;
    sections.iter_mut().for_each(|(name, section)| conceal(name, section, false));
    Ok(sections)
}

fn conceal(key: &str, value: &mut Value, is_free_form: bool) {
    match value {
        Value::Object(members) => {
            let is_free_form = is_free_form || FREE_FORM.contains(&key);
            members.iter_mut().for_each(|(key, value)| conceal(key, value, is_free_form));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| conceal(key, item, is_free_form)),
        Value::Number(_) if is_free_form && names_a_secret(key) => *value = HIDDEN.into(),
        Value::String(text) if is_free_form && !HARMLESS.contains(&key) => *text = HIDDEN.into(),
        // Some APIs take their key as the user's name, and some commands as an argument.
        Value::String(text) if key == "basic" || key == "args" => *text = HIDDEN.into(),
        Value::String(text) if key.ends_with("_env") && !is_variable_name(text) => *text = HIDDEN.into(),
        Value::String(text) if key.ends_with("url") || key.ends_with("endpoint") => *text = bare_address(text),
        Value::String(text) => {
            let shown = |word: &str| if word.contains("://") { bare_address(word) } else { word.into() };
            *text = mask::text(text).split(' ').map(shown).collect::<Vec<_>>().join(" ");
        }
        _ => {}
    }
}

fn names_a_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("token") || ["key", "secret", "pass", "auth"].iter().any(|word| key.contains(word))
}

/// People paste the key itself where its variable's name belongs.
fn is_variable_name(text: &str) -> bool {
    let is_word = |word: &str| word.len() < 16 && word.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9'));
    text.split('_').all(is_word)
}

/// Works on the text, since an address that a parser would refuse, or read otherwise, can hold a password too.
fn bare_address(address: &str) -> String {
    let (place, tail) = address.split_at(address.find(['?', '#']).unwrap_or(address.len()));
    // The mark may be part of a password, or the `@` part of a query.
    if tail.contains('@') {
        return HIDDEN.into();
    }
    let (scheme, place) = place.split_at(place.find("://").map_or(0, |end| end + "://".len()));
    let (user, place) = place.rsplit_once('@').map_or((String::new(), place), |(_, host)| (format!("{HIDDEN}@"), host));
    // Webhooks and some bots take their key as a step of the path.
    let is_key = |step: &str| step.len() >= 20 && step.bytes().any(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9'));
    let steps = place.split('/').enumerate().map(|(n, step)| if n > 0 && is_key(step) { HIDDEN } else { step });
    let tail = tail.chars().next().map(|mark| format!("{mark}{HIDDEN}")).unwrap_or_default();
    format!("{scheme}{user}{}{tail}", steps.collect::<Vec<_>>().join("/"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_address_keeps_only_its_place() {
        let cases = [
            ("https://example.org:8443/v1/", "https://example.org:8443/v1/"),
            ("https://me:s3cret@example.org/v1?key=s3cret", "https://(hidden)@example.org/v1?(hidden)"),
            ("https://me:12/s3@cret@example.org#s3cret", "https://(hidden)@example.org#(hidden)"),
            ("me:s3cret@example.org", "(hidden)@example.org"),
            ("https://me:s3#cret@example.org", "(hidden)"),
            ("https://example.org?mail=a@b&key=s3cret", "(hidden)"),
            ("https://example.org/bot42:s3cret-s3cret-s3cret/send", "https://example.org/(hidden)/send"),
        ];
        for (typed, shown) in cases {
            assert_eq!(bare_address(typed), shown);
        }
    }

    #[test]
    fn a_key_is_hidden_wherever_it_was_pasted() {
        let mut section = json!({"auth": {"basic": "s3cret"}, "description": "Use sk-s3crets3crets3crets3cret here"});
        conceal("section", &mut section, false);
        assert_eq!(section, json!({"auth": {"basic": HIDDEN}, "description": "Use [masked] here"}));
    }

    #[test]
    fn free_form_tables_keep_their_names_and_plain_numbers() {
        let mut section = json!({
            "options": {"max_tokens": 9, "api_key": 1234, "reasoning_effort": "low", "extra": [{"user": "s3cret"}]},
            "env": {"PATH": "s3cret"}, "environment": "/srv/python",
            "key_env": "MY_KEY_2", "secret_env": "sk-s3cret", "description": "See https://a:s3cret@b first",
        });
        conceal("section", &mut section, false);
        let shown = json!({
            "options": {"max_tokens": 9, "api_key": HIDDEN, "reasoning_effort": "low", "extra": [{"user": HIDDEN}]},
            "env": {"PATH": HIDDEN}, "environment": "/srv/python",
            "key_env": "MY_KEY_2", "secret_env": HIDDEN, "description": "See https://(hidden)@b first",
        });
        assert_eq!(section, shown);
    }
}
