//! Every route and every client subject, as everyone who should not get through.

mod cases;
mod subjects;
pub(super) mod world;

use std::collections::BTreeSet;

use cases::Case;
use chancery_tests::{Account, Events, Response};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use world::World;

/// What a figure of these names says is the same for everyone.
const NOT_FIGURES: &[&str] = &["capacity"];

fn request(world: &World, account: &Account, case: &Case) -> RequestBuilder {
    let collection = case.route.split('/').take_while(|part| !part.starts_with('{')).last().unwrap();
    let collection = if case.route.starts_with("/v1/receipts/keys/") { "signing-keys" } else { collection };
    let id = world.ids.get(collection).map_or("", String::as_str);
    let path = case.route.replace("{id}", id).replace("{name}", id) + case.query;
    let request = account.request(case.method.parse().unwrap(), &path).header("content-type", "application/json");
    request.body(
        case.body
            .replace("{session}", &world.ids["sessions"])
            .replace("{task}", &world.ids["tasks"])
            .replace("{digest}", &world.ids["digest"]),
    )
}

/// A stream has no end, so its first event stands for it.
async fn take(world: &World, account: &Account, case: &Case) -> (u16, String) {
    if case.route.ends_with("/events") && request(world, account, case).send().await.unwrap().status() == 200 {
        return (200, Events::open(request(world, account, case)).await.next().await.unwrap().data.to_string());
    }
    let response = Response::of(request(world, account, case)).await;
    (response.status, response.text)
}

fn is_all_zero(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::Array(items) => items.iter().all(is_all_zero),
        Value::Object(fields) => fields.iter().all(|(name, value)| match name.as_str() {
            "set_at" => value.is_null(),
            name => NOT_FIGURES.contains(&name) || is_all_zero(value),
        }),
        _ => true,
    }
}

async fn every_route_has_a_case(world: &World, cases: &[Case]) {
    let document = world.chancery.get("/openapi.json").await.ok();
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let covered: BTreeSet<_> = cases.iter().map(|case| format!("{} {}", case.method, case.route)).collect();
    let unmatched: Vec<_> = routes.collect::<BTreeSet<_>>().symmetric_difference(&covered).cloned().collect();
    assert!(unmatched.is_empty(), "each route needs one line in cases.rs: {unmatched:#?}");
}

#[tokio::test]
async fn no_route_or_subject_gives_anyone_what_is_not_theirs() {
    let (world, cases, mut faults) = (World::new().await, cases::all(), Vec::new());
    every_route_has_a_case(&world, &cases).await;
    let narrow = async |scope| {
        world.chancery.with_key(&world.chancery.issue(json!({"name": scope, "scopes": [scope]})).await.token)
    };
    let (reader, scraper) = (narrow("read").await, narrow("metrics").await);

    for case in &cases {
        let mut trials: Vec<_> =
            world.others.iter().map(|(who, account)| (*who, account)).zip(case.outcomes.chars()).collect();
        let is_open_to_all = ["KKKKK", "UUUUU"].contains(&case.outcomes) || case.route == "/v1/me";
        // An auditor changes nothing, so what one may post only reads.
        let only_reads =
            case.method == Method::GET || case.route.ends_with("/simulate") || case.route.ends_with("/explain");
        if !only_reads && !is_open_to_all {
            trials.push((("the owner's key for reading", &reader), 'F'));
        }
        if case.outcomes.contains('S') {
            trials.push((("the owner's key for metrics", &scraper), 'F'));
        }
        for ((who, account), outcome) in trials.into_iter().filter(|&(_, outcome)| outcome != '-') {
            let (status, text) = take(&world, account, case).await;
            let (is_success, is_told) = ((200..300).contains(&status), world.is_told_in(&text));
            let is_right = match outcome {
                'N' => status == 404,
                'F' => status == 403,
                'U' => status == 401,
                'T' => status == 409,
                'E' => is_success && !is_told,
                'Z' => is_success && !is_told && is_all_zero(&serde_json::from_str(&text).unwrap()),
                'S' => is_success && is_told,
                'K' => is_success,
                unknown => panic!("{unknown} is no outcome"),
            };
            if !is_right {
                faults
                    .push(format!("{} {} as {who}: not {outcome}, but {status} {text:.400}", case.method, case.route));
            }
        }
    }
    subjects::walk(&world).await;

    for case in cases.iter().filter(|case| case.outcomes != "UUUUU") {
        // Only Ada may add to her session, say what her schedule does, or reach her memories.
        let account = if ["NNNFF", "NNNNN", "NNNFN"].contains(&case.outcomes) { &world.ada } else { &*world.chancery };
        let (status, text) = take(&world, account, case).await;
        let has_figures = || !is_all_zero(&serde_json::from_str(&text).unwrap());
        if matches!(status, 401 | 403 | 404 | 500..) || (case.outcomes == "ZZZKK" && !has_figures()) {
            faults.push(format!("{} {} as the owner: {status} {text:.400}", case.method, case.route));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
