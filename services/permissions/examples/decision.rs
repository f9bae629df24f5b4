//! Times the gate's evaluator with 1,000 rules: `cargo run --release -p chancery-permissions --example decision`.

use std::{hint::black_box, sync::Arc, time::Instant};

use chancery_permissions::policy::{Facts, Policy, Rulebook, Rules};
use schemas::{ActorId, OrgId, access::Access, containment::Safeguards, perimeter::Exposure, policy::Setting};
use serde_json::{Value, json};

const RULES: usize = 1000;
const TOOLS: usize = 50;
const CALLS: usize = 20_000;

fn main() -> anyhow::Result<()> {
    let glob = |number: usize| {
        [format!("team{number}/*"), format!("*/file{number}.txt"), format!("*draft{number}x*")][number % 3].clone()
    };
    let simple = |tools: usize| {
        let rule = |number| json!({"tool": format!("tool{}", number % tools), "arguments": {"path": glob(number)}, "decision": "deny"});
        ("rules", json!({"rules": Vec::from_iter((0..RULES).map(rule))}))
    };
    let cedar = |tools: usize| {
        let statement = |number| {
            let (tool, glob) = (number % tools, glob(number));
            format!(
                "forbid (principal, action == Action::\"tool{tool}\", resource) when {{ context.arguments.path like \"{glob}\" }};"
            )
        };
        ("cedar", json!({"source": String::from_iter((0..RULES).map(statement))}))
    };
    for tools in [1, TOOLS] {
        for (kind, configuration) in [simple(tools), cedar(tools)] {
            let (median, p99, denied) = time(kind, configuration)?;
            println!(
                "{RULES} of the kind {kind} over {tools} tools: median {median:.1} µs, p99 {p99:.1} µs ({denied} of {CALLS} denied)"
            );
        }
    }
    Ok(())
}

/// Each call has another path, and its fingerprint is worked out too.
fn time(kind: &str, configuration: Value) -> anyhow::Result<(f64, f64, usize)> {
    let spec = |number| json!({"name": format!("tool{number}"), "version": 1, "description": "", "tier": "write", "parameters": {}, "idempotent": false});
    let catalogue =
        serde_json::from_value(json!({"tools": Vec::from_iter((0..TOOLS).map(spec)), "directory": "/srv"}))?;
    let policy = Policy::new(OrgId::default(), Arc::new(Rules::new(&[])?), catalogue);
    let row = json!({"name": "many", "version": 1, "scope": "org", "kind": kind, "configuration": configuration,
                     "author": "owner", "created_at": "2027-01-01T00:00:00Z", "removed": false});
    let book = Rulebook::new(Safeguards { policies: vec![serde_json::from_value(row)?], ..Safeguards::default() })?;
    let (requester, access, exposure) = (&ActorId::owner(), &Access::default(), &Exposure::default());
    let setting = &Setting { workspace: None, agents: vec!["default".into()] };
    let (mut micros, mut denied) = (Vec::new(), 0);
    for number in 0..CALLS {
        let arguments =
            &json!({"path": format!("team{}/notes/file{number}.txt", number % 2000), "content": "Some text"});
        let (facts, began) = (Facts { tool: "tool0", arguments, requester, access, setting, exposure }, Instant::now());
        let weighed = black_box(book.weigh(&policy, facts, policy.assess_without(&[], facts.tool, arguments)));
        micros.push(began.elapsed().as_secs_f64() * 1e6);
        denied += usize::from(weighed.assessment.ruling.basis.starts_with("policy:"));
    }
    micros.sort_by(f64::total_cmp);
    Ok((micros[CALLS / 2], micros[CALLS * 99 / 100], denied))
}
