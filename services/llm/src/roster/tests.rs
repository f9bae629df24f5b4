use serde_json::{Value, json};

use super::*;

fn demo(failover: &[&str]) -> Value {
    json!({"provider": "demo", "failover": failover})
}

fn resolve(config: Value) -> Result<Roster, String> {
    Roster::resolve(&serde_json::from_value(config).unwrap(), &|_| None).map_err(|error| error.to_string())
}

#[test]
fn a_tier_tries_its_models_and_then_their_stand_ins_each_once() {
    let models = json!({"a": demo(&["c", "b"]), "b": demo(&["a"]), "c": demo(&["d"]), "d": demo(&[])});
    let roster = resolve(json!({"models": models, "routing": {"model": "c", "smart": ["b", "a"]}})).unwrap();
    assert_eq!(roster.routes["a"], ["a", "c", "b"]);
    assert_eq!(roster.routes["smart"], ["b", "a", "c"]);
    assert_eq!(roster.routes["fast"], ["c", "d"]);
}

#[test]
fn a_model_named_after_a_tier_is_that_tier() {
    let models = json!({"fast": demo(&[]), "smart": demo(&["fast"])});
    let roster = resolve(json!({"models": models, "routing": {"model": "auto"}})).unwrap();
    assert_eq!(roster.describe(), "chosen for each task (fast: fast; smart: smart, fast)");
}

#[test]
fn a_faulty_model_stops_the_start_only_if_tasks_would_come_to_it_unasked() {
    let with = |default| resolve(json!({"models": {"default": default, "spare": {"provider": "openai"}}}));
    assert!(with(demo(&[])).unwrap().faults["spare"].starts_with("[models.spare]: set `model`"));
    assert!(with(demo(&["spare"])).err().unwrap().starts_with("[models.spare]: set `model`"));
}

#[test]
fn a_name_that_leads_nowhere_is_refused_with_its_place() {
    let vectors = json!({"provider": "openai", "base_url": "http://h/v1", "model": "e", "embeddings": true});
    for (a, routing, words) in [
        (demo(&["b"]), json!({"model": "a"}), "[models.a]: `failover` names \"b\", which is none of"),
        (demo(&["e"]), json!({"model": "a"}), "names \"e\", which is none of the models that converse (a)"),
        (demo(&[]), json!({"model": "a", "fast": ["b"]}), "[routing]: `fast` names \"b\""),
        (demo(&[]), json!({"model": "b"}), "[routing]: `model` names \"b\""),
        (demo(&[]), json!({"model": "auto"}), "list models in `fast` or `smart`"),
        (demo(&[]), json!({}), "rename [models.a] to [models.default]"),
    ] {
        let error = resolve(json!({"models": {"a": a, "e": vectors}, "routing": routing})).err().unwrap();
        assert!(error.contains(words), "{error}");
    }
}
