//! Reads one line, and checks what can be checked of it alone: its form, its hash and its signature.

use std::{collections::BTreeMap, fmt};

use schemas::{Digest, OrgId, Timestamp, digest::canonical_json};
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{Fault, Trust};
use crate::format::{Head, Heads, Link, Stretch, VERSION};

/// Above this, two numbers can share one canonical form.
const MAX_INTEGER: u64 = (1 << 53) - 1;

pub(super) struct Line {
    pub hash: Digest,
    pub org: OrgId,
    pub at: Timestamp,
    pub is_signed: bool,
    pub body: Body,
    pub payload: Value,
}

pub(super) enum Body {
    Boot(Link),
    Checkpoint(Link, Heads),
    /// Any other kind, those of later releases included.
    Receipt(Link),
    Seal(Heads),
    Slice(Stretch),
    Installation(BTreeMap<OrgId, Head>),
}

#[derive(Deserialize)]
struct Header {
    org: OrgId,
    at: Timestamp,
    kind: String,
    keyid: Option<String>,
}

impl Line {
    pub(super) fn read(text: &str, trust: &Trust) -> Result<Self, Fault> {
        let not_json = |error: serde_json::Error| {
            let cause = error.to_string();
            let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
            Fault::invalid(format!("it is not one whole receipt in JSON: {cause}, at column {}", error.column()))
        };
        let shape = || Fault::invalid("it is not an object of `hash`, `payload` and, if it is signed, `sig`");
        let Strict(Value::Object(mut members)) = serde_json::from_str(text).map_err(not_json)? else {
            return Err(shape());
        };
        let (claimed, payload, signature) = (members.remove("hash"), members.remove("payload"), members.remove("sig"));
        let (Some(claimed), Some(payload @ Value::Object(_)), true) = (claimed, payload, members.is_empty()) else {
            return Err(shape());
        };
        let canonical = canonical_json(&payload);
        let hash = Digest::of(&canonical);
        if claimed != hash.to_string() {
            return Err(Fault::invalid("it has been changed: its payload does not match its hash"));
        }
        if payload["v"] != VERSION {
            let found = &payload["v"];
            return Err(Fault::invalid(format!("it has format {found}, and this release reads format {VERSION}")));
        }
        let Header { org, at, kind, keyid } = part(&payload)?;
        match (&keyid, signature) {
            (Some(keyid), Some(Value::String(signature))) => trust.check(keyid, &canonical, &signature)?,
            (Some(_), _) => return Err(Fault::invalid("its signature is missing")),
            (None, Some(_)) => return Err(Fault::invalid("it has a signature and names no key")),
            (None, None)
                if matches!(kind.as_str(), "boot" | "checkpoint" | "seal" | "slice" | "installation_checkpoint") =>
            {
                return Err(Fault::invalid(format!("a {kind} must be signed")));
            }
            (None, None) => {}
        }
        let body = match kind.as_str() {
            "boot" => Body::Boot(part(&payload)?),
            "checkpoint" => Body::Checkpoint(part(&payload)?, part(&payload["heads"])?),
            "seal" => Body::Seal(part(&payload["heads"])?),
            "slice" => Body::Slice(part(&payload)?),
            "installation_checkpoint" => Body::Installation(part(&payload["orgs"])?),
            _ => Body::Receipt(part(&payload)?),
        };
        Ok(Self { hash, org, at, is_signed: keyid.is_some(), body, payload })
    }
}

fn part<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Fault> {
    T::deserialize(value).map_err(|error| Fault::invalid(format!("its payload is not a receipt: {error}")))
}

/// JSON that every reader understands alike: no member twice, and no number but a small whole one.
struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Self)
    }
}

struct StrictVisitor;

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a whole number from 0 to {MAX_INTEGER}")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        if value <= MAX_INTEGER { Ok(value.into()) } else { Err(E::custom("a number is too large")) }
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Strict(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((name, Strict(value))) = access.next_entry::<String, _>()? {
            if members.contains_key(&name) {
                return Err(A::Error::custom(format!("the member {name:?} appears twice")));
            }
            members.insert(name, value);
        }
        Ok(members.into())
    }
}
