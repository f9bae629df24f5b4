//! The offline verifier. It reads an export once, keeps one head for each chain, and stops at the first fault.

mod line;
mod pieces;
mod pins;
#[cfg(test)]
mod tests;
mod trust;

use std::{
    collections::{BTreeSet, HashMap},
    io::{BufRead, Read},
};

pub(crate) use pieces::Verifier;
pub use pins::Pins;
use schemas::{Digest, OrgId, Timestamp};
pub use trust::Trust;

use self::line::{Body, Line};
use crate::format::{Head, Heads, Link, SYSTEM_CHAIN};

const MAX_LINE_BYTES: usize = 1 << 20;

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
}

pub fn verify(export: impl BufRead, trust: &Trust, pins: &Pins) -> Result<Verified, Fault> {
    let mut walk = Walk::default();
    let lines = for_each_line(export, trust, |number, line| walk.step(number, line, pins))?;
    walk.finish(lines)
}

/// Returns the number of the last line that is not blank.
fn for_each_line(
    mut input: impl BufRead,
    trust: &Trust,
    mut take: impl FnMut(u64, Line) -> Result<(), Fault>,
) -> Result<u64, Fault> {
    let (mut bytes, mut last) = (Vec::new(), 0);
    for number in 1.. {
        bytes.clear();
        let read = input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes);
        if read.map_err(|error| Fault::unusable(format!("it cannot be read: {error}")))? == 0 {
            break;
        }
        let text = text_of(&bytes).map_err(|fault| fault.on_line(number))?;
        if !text.trim_ascii().is_empty() {
            Line::read(text, trust).and_then(|line| take(number, line)).map_err(|fault| fault.on_line(number))?;
            last = number;
        }
    }
    Ok(last)
}

fn text_of(bytes: &[u8]) -> Result<&str, Fault> {
    if bytes.len() > MAX_LINE_BYTES {
        return Err(Fault::invalid("it is longer than 1 MiB, which no receipt is"));
    }
    let text = str::from_utf8(bytes).map_err(|_| Fault::invalid("it is not UTF-8: save the file as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_ascii_end())
}

#[derive(Default)]
struct Walk {
    org: Option<OrgId>,
    only: Option<String>,
    receipts: u64,
    serial: u64,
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
                self.verified = Some(Verified { org: line.org, only, receipts, chains, sealed_at: line.at });
                Ok(())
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
        let due = last.map_or(1, |(head, _)| head.seq + 1);
        ensure(seq == due, || format!("{MISPLACED}: it is number {seq} of {chain}, where {due} is due"))?;
        match last {
            Some(&(head, line)) if prev != Some(head.hash) => return Err(replaced(line, &format!("line {number}"))),
            None if prev.is_some() => return Err(Fault::invalid(format!("it opens {chain}, yet follows a receipt"))),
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
