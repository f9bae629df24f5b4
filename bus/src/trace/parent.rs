//! The `traceparent` of W3C Trace Context.

use std::fmt;

pub(super) const SAMPLED: u8 = 1;

/// A place in a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parent {
    pub trace: u128,
    pub span: u64,
    pub(super) flags: u8,
}

impl Parent {
    pub const HEADER: &str = "traceparent";

    /// The standard has a receiver ignore a malformed one, and read the fields that it knows of a later version.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let mut hex = |digits: usize| {
            let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields.next().filter(|field| field.len() == digits && field.bytes().all(is_digit))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)? as u8);
        let is_readable = version != 0xff && (version != 0 || fields.next().is_none());
        (is_readable && trace != 0 && span != 0).then_some(Self { trace, span, flags })
    }

    pub fn is_sampled(self) -> bool {
        self.flags & SAMPLED != 0
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, self.flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a7-01";

    #[test]
    fn only_a_well_formed_parent_is_passed_on() {
        let read = |text: &str| Parent::parse(text).map(|parent| parent.to_string());
        assert_eq!(read(VALID).as_deref(), Some(VALID));
        assert_eq!(read(&(VALID.replacen("00", "01", 1) + "-more")).as_deref(), Some(VALID));
        for bad in [
            String::new(),
            VALID.to_uppercase(),
            VALID.replacen("00", "ff", 1),
            VALID.replace("a7", "00"),
            VALID.replace("a7", "7"),
            VALID.replace("-0123", "-+123"),
            format!("{VALID}-more"),
        ] {
            assert_eq!(read(&bad), None, "{bad}");
        }
    }
}
