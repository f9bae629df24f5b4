//! The offline verifier. It reads an export once, keeps one head for each chain, and stops at the first fault.

mod line;
mod lines;
mod pieces;
mod pins;
mod slice;
mod stretch;
#[cfg(test)]
mod tests;
mod trust;

use std::{
    collections::{BTreeSet, HashMap},
    io::BufRead,
};

pub(crate) use pieces::Verifier;
pub use pins::Pins;
use schemas::{Digest, OrgId, Timestamp};
pub use slice::Sliced;
pub(crate) use stretch::check_stretch;
pub use trust::Trust;

use self::{
    line::{Body, Line},
    lines::Lines,
};
use crate::format::{Head, Heads, Link, SYSTEM_CHAIN};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Invalid,
    /// The input could not be judged at all.
    Unusable,
    UnknownKey,
    CompromisedKey,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{detail}", line.map(|number| format!("line {number}: ")).unwrap_or_default())]
pub struct Fault {
    pub cause: Cause,
    /// From 1, as an editor counts.
    pub line: Option<u64>,
    /// May quote the input.
    pub detail: String,
}

impl Fault {
    fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, line: None, detail: detail.into() }
    }

    fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Cause::Invalid, detail)
    }

    pub fn unusable(detail: impl Into<String>) -> Self {
        Self::new(Cause::Unusable, detail)
    }

    fn on_line(self, number: u64) -> Self {
        Self { line: self.line.or(Some(number)), ..self }
    }
}

/// What a verified export is the whole of.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verified {
    pub org: OrgId,
    /// The one chain of a session's export. Without it, the export holds every chain of the organisation.
    pub only: Option<String>,
    pub receipts: u64,
    pub chains: usize,
    pub sealed_at: Timestamp,
    /// Set if the file holds only a selection.
    pub slice: Option<Sliced>,
}

pub fn verify(export: impl BufRead, trust: &Trust, pins: &Pins) -> Result<Verified, Fault> {
    let mut lines = Lines::new(export);
    let Some(first) = lines.next_checked(trust)? else { return Walk::default().finish(0) };
    if let Body::Slice(_) = first.body {
        if !pins.is_empty() {
            return Err(Fault::unusable("a slice cannot be held against earlier checkpoints: use a whole export"));
        }
        return slice::verify(first, lines, trust);
    }
    let (mut walk, own) = (Walk::default(), pins.of(&first.org)?);
    if own.is_empty() && !pins.is_empty() {
        return Err(Fault::unusable(format!("the checkpoints do not name {}, so they prove nothing", first.org)));
    }
    walk.step(lines.last, first, &own).map_err(|fault| fault.on_line(lines.last))?;
    lines.for_each(trust, |number, line| walk.step(number, line, &own))?;
    walk.finish(lines.last)
}

#[derive(Default)]
struct Walk {
    org: Option<OrgId>,
    only: Option<String>,
    receipts: u64,
    serial: u64,
    /// It began past the start, so a chain may be met in its middle.
    is_resumed: bool,
    /// The head of each chain, and the line that it is on.
    heads: HashMap<String, (Head, u64)>,
    /// The chains that have moved since the last checkpoint.
    uncovered: BTreeSet<String>,
    verified: Option<Verified>,
}

impl Walk {
    fn step(&mut self, number: u64, line: Line, pins: &Pins) -> Result<(), Fault> {
        ensure(self.verified.is_none(), || "it comes after the seal, which ends an export".into())?;
        let org = self.org.get_or_insert_with(|| pins.org.clone().unwrap_or_else(|| line.org.clone()));
        ensure(*org == line.org, || format!("it belongs to the organisation {}, and not to {org}", line.org))?;
        match line.body {
            Body::Boot(link) => self.follow(number, link, line.hash, pins),
            Body::Receipt(link) => {
                let opens_system = link.chain == SYSTEM_CHAIN && link.seq == 1;
                ensure(!opens_system, || "the system chain does not start with a boot receipt".into())?;
                self.follow(number, link, line.hash, pins)
            }
            Body::Checkpoint(link, heads) => {
                let is_placed = link.chain == SYSTEM_CHAIN && link.seq > 1;
                ensure(is_placed, || "a checkpoint belongs on the system chain, after a boot receipt".into())?;
                self.follow(number, link, line.hash, pins)?;
                self.uncovered.remove(SYSTEM_CHAIN);
                self.cover(&heads)
            }
            Body::Seal(heads) => {
                self.seal(&heads, pins)?;
                let (only, receipts, chains) = (self.only.clone(), self.receipts, self.heads.len());
                self.verified =
                    Some(Verified { org: line.org, only, receipts, chains, sealed_at: line.at, slice: None });
                Ok(())
            }
            Body::Slice(_) | Body::Installation(_) => {
                Err(Fault::invalid("it is on no chain, and has no place in an export"))
            }
        }
    }

    fn finish(self, lines: u64) -> Result<Verified, Fault> {
        match self.verified {
            Some(verified) => Ok(verified),
            None if self.receipts == 0 => Err(Fault::invalid("it holds no receipts")),
            None => Err(Fault::invalid("the export has been cut short: it ends without its seal").on_line(lines + 1)),
        }
    }

    fn follow(&mut self, number: u64, link: Link, hash: Digest, pins: &Pins) -> Result<(), Fault> {
        let Link { serial, chain, seq, prev } = link;
        if self.receipts == 0 && chain != SYSTEM_CHAIN {
            self.only = Some(chain.clone());
        }
        let (is_next, next) = (serial == self.serial + 1, self.serial + 1);
        match &self.only {
            None => ensure(is_next, || format!("{MISPLACED}: its serial is {serial}, where {next} is due"))?,
            Some(only) => ensure(*only == chain, || {
                format!("it is on {chain}, but an export that does not open with a boot receipt holds only {only}")
            })?,
        }
        let last = self.heads.get(&chain);
        let due = last.map_or(if self.is_resumed { seq } else { 1 }, |(head, _)| head.seq + 1);
        ensure(seq == due, || format!("{MISPLACED}: it is number {seq} of {chain}, where {due} is due"))?;
        match last {
            Some(&(head, line)) if prev != Some(head.hash) => return Err(replaced(line, &format!("line {number}"))),
            None if prev.is_some() && !self.is_resumed => {
                return Err(Fault::invalid(format!("it opens {chain}, yet follows a receipt")));
            }
            _ => {}
        }
        let head = Head { seq, hash };
        pins.check(&chain, head)?;
        (self.serial, self.receipts) = (serial, self.receipts + 1);
        self.uncovered.insert(chain.clone());
        self.heads.insert(chain, (head, number));
        Ok(())
    }

    /// Signed heads must be the ones that the export has reached, and leave no receipt out.
    fn cover(&mut self, heads: &Heads) -> Result<(), Fault> {
        for (chain, signed) in heads {
            match self.heads.get(chain) {
                Some((head, _)) if head == signed => self.uncovered.remove(chain),
                Some(&(head, line)) if head.seq == signed.seq => return Err(replaced(line, "a later signature")),
                None if self.is_resumed => false,
                found => {
                    let (found, signed) = (found.map_or(0, |(head, _)| head.seq), signed.seq);
                    return Err(Fault::invalid(format!(
                        "it covers {signed} receipts of {chain}, and {found} precede it"
                    )));
                }
            };
        }
        let first_uncovered = self.uncovered.iter().map(|chain| self.heads[chain].1).min();
        first_uncovered.map_or(Ok(()), |line| Err(Fault::invalid("no checkpoint or seal covers it").on_line(line)))
    }

    fn seal(&mut self, heads: &Heads, pins: &Pins) -> Result<(), Fault> {
        let scope = self.only.as_deref().unwrap_or(SYSTEM_CHAIN);
        ensure(heads.keys().eq([scope]), || "it is the seal of another export, or receipts are missing".into())?;
        self.cover(heads)?;
        let in_scope = |&(chain, _): &(&str, u64)| self.only.as_deref().is_none_or(|only| only == chain);
        let mut lengths = pins.lengths().filter(in_scope).peekable();
        if pins.org.is_some() && lengths.peek().is_none() {
            return Err(Fault::unusable("the earlier checkpoints do not name this session, so they prove nothing"));
        }
        lengths.try_for_each(|(chain, length)| {
            let found = self.heads.get(chain).map_or(0, |(head, _)| head.seq);
            ensure(found >= length, || {
                format!("the tail has been cut: {chain} has {found} receipts, and an earlier checkpoint has {length}")
            })
        })
    }
}

const MISPLACED: &str = "a receipt is missing, repeated or out of order";

fn replaced(line: u64, witness: &str) -> Fault {
    Fault::invalid(format!("it is not the receipt that {witness} commits to")).on_line(line)
}

fn ensure(holds: bool, detail: impl FnOnce() -> String) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::invalid(detail())) }
}
