//! What an auditor saw earlier, and so what a later export must still hold.

use std::{collections::BTreeMap, io::BufRead};

use schemas::{Digest, OrgId};

use super::{Fault, Lines, Trust, line::Body};
use crate::format::{Head, Heads, SYSTEM_CHAIN};

#[derive(Debug, Clone, Default)]
pub struct Pins {
    pub(super) org: Option<OrgId>,
    /// From the installation's checkpoints, the heads of each organisation's system chain.
    systems: BTreeMap<OrgId, Vec<Head>>,
    chains: BTreeMap<String, BTreeMap<u64, Digest>>,
}

impl Pins {
    /// Takes an earlier export, or any signed lines of one, in any order. Unsigned lines prove nothing alone.
    pub fn add(&mut self, earlier: impl BufRead, trust: &Trust) -> Result<(), Fault> {
        let mut has_signed_line = false;
        Lines::new(earlier).for_each(trust, |_, line| {
            if !line.is_signed {
                return Ok(());
            }
            has_signed_line = true;
            if let Body::Installation(orgs) = line.body {
                orgs.into_iter().for_each(|(org, head)| self.systems.entry(org).or_default().push(head));
                return Ok(());
            }
            if *self.org.get_or_insert_with(|| line.org.clone()) != line.org {
                return Err(Fault::invalid("the checkpoints are of more than one organisation"));
            }
            let (link, mut heads) = match line.body {
                Body::Boot(link) | Body::Receipt(link) => (Some(link), Heads::new()),
                Body::Checkpoint(link, heads) => (Some(link), heads),
                Body::Seal(heads) => (None, heads),
                Body::Slice(_) | Body::Installation(_) => (None, Heads::new()),
            };
            heads.extend(link.map(|link| (link.chain, Head { seq: link.seq, hash: line.hash })));
            heads.into_iter().try_for_each(|(chain, head)| self.pin(&chain, head))
        })?;
        if has_signed_line { Ok(()) } else { Err(Fault::unusable("it holds no checkpoint, seal or signed receipt")) }
    }

    /// With what the installation's checkpoints say of this organisation.
    pub(crate) fn of(&self, org: &OrgId) -> Result<Self, Fault> {
        let mut own = Self { systems: BTreeMap::new(), ..self.clone() };
        for head in self.systems.get(org).into_iter().flatten() {
            own.org.get_or_insert_with(|| org.clone());
            own.pin(SYSTEM_CHAIN, *head)?;
        }
        Ok(own)
    }

    /// Those that the installation's checkpoints name.
    pub fn organisations(&self) -> impl Iterator<Item = &OrgId> {
        self.systems.keys()
    }

    pub(crate) fn system_heads(&self) -> impl Iterator<Item = (OrgId, Head)> {
        self.systems.iter().filter_map(|(org, heads)| Some((org.clone(), *heads.last()?)))
    }

    pub(crate) fn system_head(&self) -> Option<Head> {
        self.chains.get(SYSTEM_CHAIN)?.last_key_value().map(|(&seq, &hash)| Head { seq, hash })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.org.is_none() && self.systems.is_empty()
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
