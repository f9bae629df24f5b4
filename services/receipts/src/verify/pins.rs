//! What an auditor saw earlier, and so what a later export must still hold.

use std::{collections::BTreeMap, io::BufRead};

use schemas::{Digest, OrgId};

use super::{Fault, Trust, for_each_line, line::Body};
use crate::format::{Head, Heads};

#[derive(Debug, Default)]
pub struct Pins {
    pub(super) org: Option<OrgId>,
    chains: BTreeMap<String, BTreeMap<u64, Digest>>,
}

impl Pins {
    /// Takes an earlier export, or any signed lines of one, in any order. Unsigned lines prove nothing alone.
    pub fn add(&mut self, earlier: impl BufRead, trust: &Trust) -> Result<(), Fault> {
        let mut has_signed_line = false;
        for_each_line(earlier, trust, |_, line| {
            if !line.is_signed {
                return Ok(());
            }
            has_signed_line = true;
            if *self.org.get_or_insert_with(|| line.org.clone()) != line.org {
                return Err(Fault::invalid("the checkpoints are of more than one organisation"));
            }
            let (link, mut heads) = match line.body {
                Body::Boot(link) | Body::Receipt(link) => (Some(link), Heads::new()),
                Body::Checkpoint(link, heads) => (Some(link), heads),
                Body::Seal(heads) => (None, heads),
            };
            heads.extend(link.map(|link| (link.chain, Head { seq: link.seq, hash: line.hash })));
            heads.into_iter().try_for_each(|(chain, head)| self.pin(&chain, head))
        })?;
        if has_signed_line { Ok(()) } else { Err(Fault::unusable("it holds no checkpoint, seal or signed receipt")) }
    }

    fn pin(&mut self, chain: &str, head: Head) -> Result<(), Fault> {
        self.check(chain, head)?;
        self.chains.entry(chain.into()).or_default().insert(head.seq, head.hash);
        Ok(())
    }

    pub(super) fn check(&self, chain: &str, Head { seq, hash }: Head) -> Result<(), Fault> {
        match self.chains.get(chain).and_then(|pins| pins.get(&seq)) {
            Some(pinned) if *pinned != hash => Err(Fault::invalid(format!(
                "{chain} has been rewritten: an earlier checkpoint has another receipt as its number {seq}"
            ))),
            _ => Ok(()),
        }
    }

    /// How long each chain is known to have been.
    pub(super) fn lengths(&self) -> impl Iterator<Item = (&str, u64)> {
        self.chains.iter().filter_map(|(chain, pins)| Some((chain.as_str(), *pins.last_key_value()?.0)))
    }
}
