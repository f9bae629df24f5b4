//! Checking stored receipts before a slice vouches for them.

use std::collections::HashMap;

use super::{
    Fault, Trust, ensure,
    line::{Body, Line},
};

/// Requires that `lines` are `count` sound receipts, and that each follows the one before it on its chain.
pub(crate) fn check_stretch(lines: &[String], count: u64, trust: &Trust) -> Result<(), Fault> {
    ensure(lines.len() as u64 == count, || "one is missing".into())?;
    let mut heads = HashMap::new();
    for text in lines {
        let Line { hash, body, .. } = Line::read(text, trust)?;
        let (Body::Boot(link) | Body::Checkpoint(link, _) | Body::Receipt(link)) = body else {
            return Err(Fault::invalid("one is no receipt"));
        };
        let follows = heads.insert(link.chain.clone(), hash).is_none_or(|head| link.prev == Some(head));
        ensure(follows, || format!("{} is broken at its number {}", link.chain, link.seq))?;
    }
    Ok(())
}
