//! The same verifier, for an export that arrives in pieces.

use schemas::SessionId;

use super::{Fault, Pins, Trust, Verified, Walk, line::Line};
use crate::format::chain_name;

pub(crate) struct Verifier {
    trust: Trust,
    /// The chain that the first line must be on. A file may be any session's, but here the scope is known.
    opens_with: String,
    pins: Pins,
    walk: Walk,
    lines: u64,
}

impl Verifier {
    pub(crate) fn new(trust: Trust, session: Option<&SessionId>) -> Self {
        Self { trust, opens_with: chain_name(session), pins: Pins::default(), walk: Walk::default(), lines: 0 }
    }

    /// Takes the receipts up to this serial on trust, and each chain as it then goes on.
    pub(crate) fn after(self, serial: u64) -> Self {
        Self { walk: Walk { serial, is_resumed: serial > 0, ..self.walk }, lines: serial, ..self }
    }

    pub(crate) fn against(self, pins: Pins) -> Self {
        Self { pins, ..self }
    }

    pub(crate) fn position(&self) -> u64 {
        self.lines
    }

    /// Takes whole lines.
    pub(crate) fn read(mut self, piece: &str) -> Result<Self, Fault> {
        for text in piece.lines() {
            self.lines += 1;
            self.step(text).map_err(|fault| fault.on_line(self.lines))?;
        }
        Ok(self)
    }

    fn step(&mut self, text: &str) -> Result<(), Fault> {
        self.walk.step(self.lines, Line::read(text, &self.trust)?, &self.pins)?;
        super::ensure(self.walk.heads.contains_key(&self.opens_with), || {
            format!("the first receipt of {} is missing", self.opens_with)
        })
    }

    pub(crate) fn finish(self) -> Result<Verified, Fault> {
        self.walk.finish(self.lines)
    }
}
