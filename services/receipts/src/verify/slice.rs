//! Verifying a slice, and the disclosures that make it a proof.

use std::{
    collections::{BTreeMap, HashSet},
    io::BufRead,
};

use schemas::{Digest, OrgId, digest::canonical_json};
use serde_json::{Value, json};

use super::{
    Fault, Trust, Verified, ensure,
    line::{Body, Line},
    lines::Lines,
};
use crate::format::{Disclosure, Stretch, chain_name, salted};

const MAX_DISCLOSURE_MEBIBYTES: usize = 128;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sliced {
    pub selection: Value,
    /// For one task's slice, how many calls it has, and how many of them are disclosed.
    pub calls: usize,
    pub disclosed: usize,
}

/// What a call's receipts commit to.
#[derive(Default)]
struct Digests {
    arguments: Value,
    /// By attempt.
    results: BTreeMap<u64, Value>,
}

struct Walk {
    org: OrgId,
    /// The latest.
    stretch: Stretch,
    /// Of the receipts since.
    hashes: Vec<Digest>,
    receipts: u64,
    chains: HashSet<String>,
    calls: BTreeMap<String, Digests>,
}

pub(super) fn verify(first: Line, mut lines: Lines<impl BufRead>, trust: &Trust) -> Result<Verified, Fault> {
    let (org, mut sealed_at) = (first.org, first.at);
    let stretch = match first.body {
        Body::Slice(stretch @ Stretch { after: 0, through: 0, last: false, .. }) => stretch,
        _ => return Err(Fault::invalid("the start of the slice is missing").on_line(lines.last)),
    };
    let mut walk =
        Walk { org, stretch, hashes: Vec::new(), receipts: 0, chains: HashSet::new(), calls: BTreeMap::new() };
    while !walk.stretch.last {
        let line = lines.next_checked(trust)?;
        let line = line.ok_or_else(|| Fault::invalid("the slice has been cut short").on_line(lines.last + 1))?;
        sealed_at = line.at;
        walk.step(line).map_err(|fault| fault.on_line(lines.last))?;
    }
    let calls = walk.calls.len();
    while let Some(text) = lines.next_text(MAX_DISCLOSURE_MEBIBYTES)? {
        walk.disclose(&text).map_err(|fault| fault.on_line(lines.last))?;
    }
    let Walk { org, stretch: Stretch { selection, session, .. }, receipts, chains, calls: undisclosed, .. } = walk;
    let (only, slice) =
        (session.map(|id| chain_name(Some(&id))), Sliced { selection, calls, disclosed: calls - undisclosed.len() });
    Ok(Verified { org, only, receipts, chains: chains.len(), sealed_at, slice: Some(slice) })
}

impl Walk {
    fn step(&mut self, Line { hash, org, body, payload, .. }: Line) -> Result<(), Fault> {
        ensure(org == self.org, || format!("it belongs to the organisation {org}, and not to {}", self.org))?;
        match body {
            Body::Boot(link) | Body::Checkpoint(link, _) | Body::Receipt(link) => {
                self.hashes.push(hash);
                self.chains.insert(link.chain);
                self.receipts += 1;
                self.note_digests(&payload);
            }
            Body::Slice(next) => {
                let Stretch { selection, session, through, .. } = &self.stretch;
                ensure((&next.selection, &next.session) == (selection, session), || "it is from another slice".into())?;
                ensure(next.after == *through, || format!("the stretch after {through} is missing"))?;
                let is_whole = next.lines_digest == Digest::of_json(&std::mem::take(&mut self.hashes));
                ensure(is_whole, || "the receipts before it are not those that it was signed over".into())?;
                self.stretch = next;
            }
            Body::Seal(_) | Body::Installation(_) => return Err(Fault::invalid("it has no place in a slice")),
        }
        Ok(())
    }

    fn note_digests(&mut self, payload: &Value) {
        let Some(call) = payload["call"].as_str().filter(|_| self.stretch.selection["task_id"].is_string()) else {
            return;
        };
        let digests = self.calls.entry(call.into()).or_default();
        match (payload["kind"].as_str(), payload["attempt"].as_u64()) {
            (Some("decision"), _) => digests.arguments = payload["arguments_digest"].clone(),
            (Some("outcome"), Some(attempt)) => drop(digests.results.insert(attempt, payload["result_digest"].clone())),
            _ => {}
        }
    }

    fn disclose(&mut self, text: &str) -> Result<(), Fault> {
        let disclosure: Disclosure = serde_json::from_str(text).map_err(|error| {
            Fault::invalid(format!("it comes after the slice's end, and is no disclosure: {error}"))
        })?;
        // Any other spelling, such as a member twice, could show a reader what the digests do not cover.
        ensure(canonical_json(&json!(disclosure)) == text.trim_ascii(), || {
            "the disclosure is not in canonical form".into()
        })?;
        let Disclosure { call, salt, arguments, results } = disclosure;
        let digests = self.calls.remove(call.as_str());
        let digests =
            digests.ok_or_else(|| Fault::invalid(format!("{call} has no receipts here, or is disclosed twice")))?;
        let are_true = digests.arguments == json!(salted(&salt, "arguments", &arguments));
        ensure(are_true, || format!("these are not the arguments of {call}"))?;
        let claimed = results.iter().map(|(attempt, text)| (u64::from(*attempt), json!(salted(&salt, "result", text))));
        ensure(claimed.eq(digests.results), || format!("these are not the results of {call}"))
    }
}
