//! Amounts of money, as integers.

use std::{borrow::Cow, fmt, iter::Sum, ops::Add, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const DECIMALS: usize = 9;
const NANOS_PER_DOLLAR: u64 = 1_000_000_000;

/// US dollars, counted in billionths. It is written as decimal text, so that no reader rounds it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(u64);

impl Money {
    pub const ZERO: Self = Self(0);
    /// What a signed database column holds. Arithmetic stops here.
    pub const MAX: Self = Self(i64::MAX as u64);

    pub const fn from_nanos(nanos: u64) -> Self {
        if nanos > Self::MAX.0 { Self::MAX } else { Self(nanos) }
    }

    pub const fn nanos(self) -> u64 {
        self.0
    }

    /// For charts and metrics, which need not be exact.
    pub fn dollars(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR as f64
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_nanos(self.0 + other.0)
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidMoney {
    #[error("an amount is US dollars in digits, with a point for decimals, such as 1.25")]
    Malformed,
    #[error("an amount has at most {DECIMALS} decimals")]
    TooFine,
    #[error("an amount is at most {} dollars", Money::MAX)]
    TooLarge,
}

impl FromStr for Money {
    type Err = InvalidMoney;

    fn from_str(text: &str) -> Result<Self, InvalidMoney> {
        let text = text.trim();
        let text = text.strip_prefix('$').unwrap_or(text);
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        if whole.len() + fraction.len() == 0 || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return Err(InvalidMoney::Malformed);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(InvalidMoney::TooFine);
        }
        let nanos = format!("{whole}{fraction:0<DECIMALS$}").parse().map(Self);
        nanos.ok().filter(|&amount| amount <= Self::MAX).ok_or(InvalidMoney::TooLarge)
    }
}

/// Every digit, with at least the cents, and no currency sign.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:0DECIMALS$}", self.0 % NANOS_PER_DOLLAR);
        write!(f, "{}.{:0<2}", self.0 / NANOS_PER_DOLLAR, fraction.trim_end_matches('0'))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// People write amounts as plain numbers too. A float prints as the shortest decimal that names it, which is what was typed.
impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "an amount is US dollars, such as 1.25")]
        enum Written {
            Text(String),
            Number(f64),
        }
        let amount = match Written::deserialize(deserializer)? {
            Written::Text(text) => text.parse(),
            Written::Number(number) => number.to_string().parse(),
        };
        amount.map_err(de::Error::custom)
    }
}

impl JsonSchema for Money {
    fn schema_name() -> Cow<'static, str> {
        "Money".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"description": "US dollars, exactly.", "type": "string", "pattern": r"^[0-9]+(\.[0-9]{1,9})?$"})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{InvalidMoney::*, *};

    #[test]
    fn amounts_are_read_as_people_write_them() {
        let read = |json: &str| serde_json::from_str::<Money>(json).unwrap().to_string();
        assert_eq!(["3", "0.1", "0.0028", "1e-9"].map(read), ["3.00", "0.10", "0.0028", "0.000000001"]);
        assert_eq!([r#"" $1.250000000000""#, r#"".5""#].map(read), ["1.25", "0.50"]);
    }

    #[test]
    fn what_is_not_an_exact_amount_is_refused() {
        for text in ["", ".", "-1", "+1", "1,25", "1.2.3", "€1", "NaN", "1e3"] {
            assert_eq!(text.parse::<Money>(), Err(Malformed), "{text}");
        }
        assert_eq!("0.0000000001".parse::<Money>(), Err(TooFine));
        assert_eq!("9223372036.854775808".parse::<Money>(), Err(TooLarge));
        assert_eq!(Money::MAX + Money::MAX, Money::MAX);
    }

    proptest! {
        #[test]
        fn an_amount_crosses_the_bus_unchanged(nanos: u64, shift in 0..64) {
            let amount = Money::from_nanos(nanos >> shift);
            prop_assert_eq!(rmp_serde::from_slice::<Money>(&rmp_serde::to_vec(&amount)?)?, amount);
        }
    }
}
