//! An organisation's chains, and the checkpoints that cover them. Pure: the time and the key are handed in.

use std::{mem, time::Duration};

use schemas::{Digest, InstanceId, OrgId, Timestamp, digest::canonical_json};
use serde::{Deserialize, Serialize};

use crate::{
    format::{self, Draft, Fact, Head, Heads, Link, Payload, SYSTEM_CHAIN, VERSION, chain_name},
    signer::Signer,
};

/// The most receipts that wait for a checkpoint.
pub const CHECKPOINT_ROWS: u32 = 100;
/// With the sweeper's period and a commit, this stays under the five seconds that are promised.
pub const CHECKPOINT_AFTER: Duration = Duration::from_secs(3);

/// Who writes, for whom and when.
#[derive(Clone, Copy)]
pub struct Pen<'a> {
    pub signer: &'a Signer,
    pub instance: &'a InstanceId,
    pub authority: Option<&'a str>,
    pub org: &'a OrgId,
    pub now: Timestamp,
}

impl Pen<'_> {
    /// The last line of an export that holds `chain` up to `head`.
    pub fn seal(&self, chain: &str, head: Head) -> String {
        self.attest(&Fact::Seal { heads: Heads::from([(chain.to_owned(), head)]) })
    }

    /// A signed line that is on no chain.
    pub fn attest(&self, fact: &Fact) -> String {
        self.write(None, fact, true).1
    }

    fn write(&self, link: Option<&Link>, fact: &Fact, signed: bool) -> (Digest, String) {
        let keyid = signed.then(|| self.signer.keyid());
        let payload = canonical_json(&Payload { v: VERSION, org: self.org, at: self.now, keyid, link, fact });
        let (hash, signature) = (Digest::of(&payload), signed.then(|| self.signer.sign(&payload)));
        (hash, format::line(&payload, hash, signature.as_deref()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub link: Link,
    /// As it is exported, without the newline.
    pub line: String,
}

/// How far an organisation's receipts have come, and what its next checkpoint must cover.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub serial: u64,
    pub checkpoint_due: Option<Timestamp>,
    waiting: u32,
    moved: Heads,
}

#[derive(Debug, Clone, Default)]
pub struct Book {
    pub tally: Tally,
    /// Must hold the head of the system chain and of each chain that is appended to, unless that chain is new.
    pub heads: Heads,
    /// What has been appended, in order, for the caller to store.
    pub written: Vec<Receipt>,
}

impl Book {
    pub fn boot(&mut self, pen: Pen) {
        let (instance, authority) = (pen.instance.clone(), pen.authority.map(Into::into));
        let boot = Fact::Boot { instance, release: env!("CARGO_PKG_VERSION"), authority };
        self.add(pen, SYSTEM_CHAIN.into(), &boot, true);
    }

    pub fn append(&mut self, pen: Pen, draft: &Draft) {
        self.open(pen);
        self.add(pen, chain_name(draft.session.as_ref()), &draft.fact, draft.signed);
    }

    /// Covers all that is written with one signature, however many chains have moved. Returns the system chain's head.
    pub fn checkpoint(&mut self, pen: Pen) -> Head {
        self.open(pen);
        if self.tally.checkpoint_due.take().is_some() {
            self.tally.waiting = 0;
            let heads = mem::take(&mut self.tally.moved);
            self.link(pen, SYSTEM_CHAIN.into(), &Fact::Checkpoint { heads }, true);
        }
        self.heads[SYSTEM_CHAIN]
    }

    /// An organisation that is made while the service runs starts with a boot receipt too.
    fn open(&mut self, pen: Pen) {
        if self.tally.serial == 0 {
            self.boot(pen);
        }
    }

    fn add(&mut self, pen: Pen, chain: String, fact: &Fact, signed: bool) {
        let head = self.link(pen, chain.clone(), fact, signed);
        if chain != SYSTEM_CHAIN {
            self.tally.moved.insert(chain, head);
        }
        self.tally.checkpoint_due.get_or_insert(pen.now + CHECKPOINT_AFTER);
        self.tally.waiting += 1;
        if self.tally.waiting >= CHECKPOINT_ROWS {
            self.checkpoint(pen);
        }
    }

    fn link(&mut self, pen: Pen, chain: String, fact: &Fact, signed: bool) -> Head {
        self.tally.serial += 1;
        let last = self.heads.get(&chain);
        let (seq, prev) = (last.map_or(1, |head| head.seq + 1), last.map(|head| head.hash));
        let link = Link { serial: self.tally.serial, chain, seq, prev };
        let (hash, line) = pen.write(Some(&link), fact, signed);
        let head = Head { seq, hash };
        self.heads.insert(link.chain.clone(), head);
        self.written.push(Receipt { link, line });
        head
    }
}
