use secrecy::ExposeSecret;
use serde_json::json;

use super::*;
use crate::roster::Roster;

fn resolve(models: Value, set: &[(&str, &str)]) -> Result<Settings, String> {
    let config = serde_json::from_value(json!({"models": models})).unwrap();
    let variables = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
    let roster = Roster::resolve(&config, &variables).map_err(|error| error.to_string())?;
    Ok(roster.models.into_iter().find(|settings| settings.name == "default").unwrap())
}

fn table(extra: Value) -> Value {
    let mut model = json!({"provider": "openai", "base_url": "http://127.0.0.1:1/v1", "model": "m"});
    model.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    json!({"default": model})
}

fn key(settings: &Settings) -> Option<&str> {
    settings.server.as_ref().unwrap().key.as_ref().map(ExposeSecret::expose_secret)
}

#[test]
fn the_file_beats_the_url_variable_which_beats_a_vendors_key_which_beats_the_demo() {
    let set = [("GROQ_API_KEY", "k"), ("CHANCERY_MODEL", "n"), ("CHANCERY_MODEL_URL", "http://127.0.0.1:2/v1/")];
    let chosen = |models, set| resolve(models, set).unwrap().to_string();
    assert_eq!(chosen(table(json!({})), &set), "m at http://127.0.0.1:1/v1 (from [models.default])");
    assert_eq!(chosen(json!({}), &set), "n at http://127.0.0.1:2/v1 (from CHANCERY_MODEL_URL)");
    assert_eq!(chosen(json!({}), &set[..2]), "n at https://api.groq.com/openai/v1 (from GROQ_API_KEY)");
    assert!(chosen(json!({}), &[]).contains("demo"));
}

#[test]
fn a_vendors_key_goes_only_to_its_own_server() {
    let at = |url| [("OPENAI_API_KEY", "k"), ("CHANCERY_MODEL", "n"), ("CHANCERY_MODEL_URL", url)];
    assert_eq!(key(&resolve(json!({}), &at("https://api.openai.com.example/v1")).unwrap()), None);
    assert_eq!(key(&resolve(json!({}), &at("https://api.openai.com/v1/")).unwrap()), Some("k"));
    let proxied = resolve(json!({}), &[("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", "http://127.0.0.1:3/v1")]);
    assert!(proxied.unwrap().to_string().contains("at http://127.0.0.1:3/v1 "));
}

#[test]
fn a_bad_setting_is_named_and_a_secret_is_not() {
    for (models, set, words) in [
        (table(json!({"api_key_env": "MY_KEY"})), &[][..], "MY_KEY is not set"),
        (table(json!({"api_key_env": "sk-hunter2"})), &[], "not the key"),
        (table(json!({"api_key_env": "gsk_hunter2hunter2hunter2"})), &[], "not the key"),
        (table(json!({"api_key_env": "K"})), &[("K", "Bearer hunter2")], "one word"),
        (table(json!({"api_key_env": "K", "api_key_file": "k"})), &[], "not both"),
        (table(json!({"api_key_env": "K", "base_url": "http://me:hunter2@h"})), &[("K", "k")], "not both"),
        (table(json!({"base_url": "me:hunter2@localhost:11434"})), &[], "http://HOST:PORT/v1"),
        (table(json!({"base_url": null})), &[], "set `base_url`"),
        (table(json!({"model": " "})), &[], "set `model`"),
        (table(json!({"options": {"stream": false}})), &[], "remove `stream`"),
        (table(json!({"price": {"input": 1, "output": 20_000}})), &[], "a million tokens"),
        (json!({"main": {"provider": "demo"}}), &[], "[models.main]"),
        (json!({}), &[("CHANCERY_MODEL", "n")], "set CHANCERY_MODEL_URL"),
        (json!({}), &[("CHANCERY_MODEL_URL", "http://me:hunter2@h")], "set CHANCERY_MODEL "),
    ] {
        let error = resolve(models, set).err().unwrap();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn the_description_leaves_out_a_urls_credentials() {
    let settings = resolve(table(json!({"base_url": "https://me:pw@example.com/v1?key=k"})), &[]).unwrap();
    assert_eq!(settings.to_string(), "m at https://example.com/v1 (from [models.default])");
}

#[test]
fn a_key_file_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for saved in ["sk-1", "sk-1\n", "\u{feff}sk-1\r\n", " sk-1 \n\n"] {
        std::fs::write(&file, saved).unwrap();
        assert_eq!(key(&resolve(table(json!({"api_key_file": file.path()})), &[]).unwrap()), Some("sk-1"));
    }
}

#[test]
fn each_provider_finds_its_api_from_the_address_that_its_own_clients_take() {
    let dated = "https://r.example/openai/deployments/my%2Fone?api-version=2024-10-21";
    for (provider, extra, url) in [
        ("openai-responses", json!({"base_url": null}), "https://api.openai.com/v1"),
        ("anthropic", json!({"base_url": null}), "https://api.anthropic.com/v1"),
        ("anthropic", json!({"base_url": "http://h/proxy/"}), "http://h/proxy/v1"),
        ("anthropic", json!({"base_url": "http://h/v1"}), "http://h/v1"),
        ("gemini", json!({"base_url": null}), "https://generativelanguage.googleapis.com/v1beta"),
        ("gemini", json!({"base_url": "http://h/v1"}), "http://h/v1"),
        ("azure", json!({"base_url": "https://r.example/"}), "https://r.example/openai/v1"),
        ("azure", json!({"base_url": "https://r.example/openai/v1"}), "https://r.example/openai/v1"),
        ("azure", json!({"base_url": "https://r.example", "deployment": "my/one", "api_version": "2024-10-21"}), dated),
        ("azure", json!({"base_url": dated}), dated),
    ] {
        let mut models = table(extra);
        models["default"]["provider"] = provider.into();
        let set = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|name| (name, name));
        let is_makers = models["default"]["base_url"].is_null();
        let settings = resolve(models, &set).unwrap();
        assert_eq!(settings.server.as_ref().unwrap().base_url.as_str(), url);
        assert_eq!(key(&settings).is_some(), is_makers, "{url}");
    }
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    for (extra, words) in [
        (json!({"deployment": "d"}), "only for Azure"),
        (json!({"provider": "azure", "base_url": null}), "RESOURCE.openai.azure.com"),
        (json!({"provider": "azure", "base_url": "http://h/openai/deployments/d"}), "needs `api_version`"),
        (json!({"provider": "anthropic", "base_url": null}), "ANTHROPIC_API_KEY is not set"),
        (json!({"provider": "anthropic", "options": {"system": "x"}}), "remove `system`"),
        (json!({"dimensions": 8}), "needs `embeddings = true`"),
        (json!({"context_tokens": 100, "max_output_tokens": 100}), "below `context_tokens`"),
    ] {
        let error = resolve(table(extra), &[]).err().unwrap();
        assert!(error.starts_with("[models.default]: ") && error.contains(words), "{error}");
    }
}

#[test]
fn a_makers_key_picks_its_own_wire_unless_it_is_sent_elsewhere() {
    let wire = |set: &[_]| resolve(json!({}), set).unwrap().provider;
    assert_eq!(wire(&[("OPENAI_API_KEY", "k")]), Provider::OpenaiResponses);
    assert_eq!(wire(&[("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", "http://h/v1")]), Provider::Openai);
    assert_eq!(wire(&[("ANTHROPIC_API_KEY", "k"), ("ANTHROPIC_BASE_URL", "http://h")]), Provider::Anthropic);
    assert_eq!(wire(&[("GEMINI_API_KEY", "k")]), Provider::Gemini);
}
