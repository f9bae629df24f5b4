//! Frozen messages: one of each shape that crossed the bus, written as JSON so that people can read them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
};

use bus::raw::Message;
use schemas::{
    Context, Endpoint, FORMAT, Problem, ServiceName,
    endpoint::{Visitor, visit_all},
    event::{Delta, Entry, Submission},
    session::Wake,
    task::Task,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{fixture, keeps};

/// Every format has had these. A service that is added later is missing from the fixtures before it.
const SERVERS: [ServiceName; 6] = {
    use ServiceName::{Identity, Llm, Permissions, Receipts, Session, Tools};
    [Identity, Llm, Permissions, Receipts, Session, Tools]
};

#[derive(Serialize, Deserialize)]
pub(super) struct Sample {
    kind: String,
    message: Value,
}

pub(super) fn samples(traffic: &[Message]) -> Vec<Sample> {
    let (mut asked, mut samples) = (HashMap::new(), BTreeMap::new());
    // A reply is heard in another account than its request, and is named after it.
    let (requests, others): (Vec<_>, Vec<_>) = traffic.iter().partition(|message| message.subject.starts_with("rpc."));
    for message in requests.into_iter().chain(others) {
        let kind = match message.subject.split('.').collect::<Vec<_>>()[..] {
            ["rpc", server, _, name] => {
                asked.insert(message.reply.as_deref().unwrap(), format!("reply {server}.{name}"));
                format!("request {server}.{name}")
            }
            ["reply", ..] if asked.contains_key(&*message.subject) => asked[&*message.subject].clone(),
            ["session", _] => "entry".into(),
            ["session", _, "delta"] => "delta".into(),
            [kind @ ("intake" | "inputs" | "notice"), ..] => kind.into(),
            _ => continue,
        };
        // A pulse has no body.
        if let Ok(message) = rmp_serde::from_slice(&message.payload) {
            samples.entry((kind.clone(), tags(&message))).or_insert(Sample { kind, message });
        }
    }
    samples.into_values().collect()
}

/// The variants that a message uses.
fn tags(message: &Value) -> BTreeSet<String> {
    let own = message["type"].as_str().map(String::from);
    match message {
        Value::Object(fields) => fields.values().flat_map(tags).chain(own).collect(),
        Value::Array(items) => items.iter().flat_map(tags).collect(),
        _ => BTreeSet::new(),
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    context: Context,
    body: T,
}

type Reread = fn(&Value) -> Result<Value, rmp_serde::decode::Error>;

/// Reads a message as today's type, and writes it again.
fn reread<T: Serialize + DeserializeOwned>(message: &Value) -> Result<Value, rmp_serde::decode::Error> {
    let read: T = rmp_serde::from_slice(&rmp_serde::to_vec_named(message).unwrap())?;
    rmp_serde::from_slice(&rmp_serde::to_vec_named(&read).unwrap())
}

struct Readers(HashMap<String, Reread>);

impl Visitor for Readers {
    fn visit<E: Endpoint>(&mut self) {
        let name = format!("{}.{}", E::ROUTE.server, E::ROUTE.name);
        self.0.insert(format!("request {name}"), reread::<Envelope<E>>);
        self.0.insert(format!("reply {name}"), reread::<Result<E::Reply, Problem>>);
    }
}

#[test]
fn every_frozen_message_is_read_whole() {
    let others: [(&str, Reread); 5] = [
        ("entry", reread::<Entry>),
        ("delta", reread::<Delta>),
        ("intake", reread::<Envelope<Submission>>),
        ("inputs", reread::<Envelope<Wake>>),
        ("notice", reread::<Task>),
    ];
    let mut readers = Readers(others.map(|(kind, read)| (kind.into(), read)).into());
    visit_all(&mut readers);
    for format in 1..=FORMAT {
        let lines = fs::read_to_string(fixture(format).join("wire.jsonl")).expect("each format has its fixtures");
        let samples: Vec<Sample> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let calls = SERVERS.iter().flat_map(|server| [format!("request {server}."), format!("reply {server}.")]);
        for kind in calls.chain(others.map(|(kind, _)| kind.into())) {
            assert!(samples.iter().any(|sample| sample.kind.starts_with(&kind)), "format {format} has no `{kind}`");
        }
        for Sample { kind, message } in samples {
            let read = readers.0.get(&kind).unwrap_or_else(|| panic!("nothing reads a {kind} of format {format}"));
            let today = read(&message).unwrap_or_else(|error| panic!("a {kind} of format {format}: {error}"));
            assert!(keeps(&today, &message), "a {kind} of format {format}: {message} became {today}");
        }
    }
}
