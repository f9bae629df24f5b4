//! Round numbers for a chart's axes, and how its values read.

use std::time::Duration;

use crate::show;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
/// The most intervals on either axis. A phone has room for no more labels.
pub(super) const INTERVALS: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unit {
    Count,
    Millis,
    Dollars,
}

impl Unit {
    pub(crate) fn in_full(self, value: f64) -> String {
        match self {
            Self::Count => show::count(value as u64),
            Self::Millis => show::duration(Duration::from_millis(value as u64)),
            Self::Dollars if value > 0.0 && value < 0.1 => {
                // Two digits that are not zero, so that a small cost never reads as none.
                let decimals = (1.0 - value.log10().floor()) as usize;
                format!("${value:.decimals$}")
            }
            Self::Dollars => {
                let cents = (value * 100.0).round() as u64;
                format!("${}.{:02}", show::count(cents / 100), cents % 100)
            }
        }
    }

    /// The size and name of the multiple in which an axis that reaches `peak` counts.
    fn multiple(self, peak: f64) -> (f64, &'static str) {
        let multiples: &[_] = match self {
            Self::Count | Self::Dollars => &[(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "B")],
            Self::Millis => &[(1.0, " ms"), (1e3, " s"), (6e4, " min"), (3.6e6, " h")],
        };
        *multiples.iter().rfind(|(size, _)| peak >= 2.0 * size).unwrap_or(&multiples[0])
    }

    /// Evenly spaced values with their labels, from zero to `peak` or just above.
    pub(super) fn ticks(self, peak: f64) -> Vec<(f64, String)> {
        let (size, name) = self.multiple(peak);
        let (sign, finest) = if matches!(self, Self::Dollars) { ("$", 1e-4) } else { ("", 1.0) };
        let least = (peak / INTERVALS as f64).max(finest) / size;
        let power = 10_f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(10.0 * power);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        let decimals = if decimals == 1 && !sign.is_empty() && name.is_empty() { 2 } else { decimals };
        let tick = |index: u64| match index as f64 * step {
            0.0 => (0.0, "0".into()),
            value => (value * size, format!("{sign}{value:.decimals$}{name}")),
        };
        (0..=((peak / size / step).ceil() as u64).max(1)).map(tick).collect()
    }
}

/// Labels for a time axis that ends now, each with its share of the way along. Ages read the same in every time zone.
pub(super) fn ages(length: Duration) -> Vec<(f64, String)> {
    let length = length.as_secs().max(1);
    let mut steps = [15 * MINUTE, HOUR, 6 * HOUR, DAY, 2 * DAY, 10 * DAY, 30 * DAY].into_iter();
    let step = steps.find(|step| step * INTERVALS >= length).unwrap_or(length.div_ceil(INTERVALS * DAY) * DAY);
    let (size, name) = [(DAY, "d"), (HOUR, "h")].into_iter().find(|unit| step >= unit.0).unwrap_or((MINUTE, "min"));
    let label = |age| if age == 0 { "now".into() } else { format!("−{} {name}", age / size) };
    (0..=length / step).map(|index| index * step).map(|age| (1.0 - age as f64 / length as f64, label(age))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn labels(ticks: Vec<(f64, String)>) -> String {
        ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn axes_count_in_round_numbers() {
        assert_eq!(labels(Unit::Count.ticks(1.0)), "0, 1");
        assert_eq!(labels(Unit::Count.ticks(13_400.0)), "0, 5k, 10k, 15k");
        assert_eq!(labels(Unit::Millis.ticks(170_000.0)), "0, 1 min, 2 min, 3 min");
        assert_eq!(labels(Unit::Dollars.ticks(1.3)), "0, $0.50, $1.00, $1.50");
        assert_eq!(labels(ages(Duration::from_secs(DAY))), "now, −6 h, −12 h, −18 h, −24 h");
    }

    #[test]
    fn a_small_cost_never_reads_as_none() {
        let costs = [0.0, 5e-9, 0.0123, 1_234.567].map(|dollars| Unit::Dollars.in_full(dollars));
        assert_eq!(costs, ["$0.00", "$0.0000000050", "$0.012", "$1,234.57"]);
    }

    proptest! {
        #[test]
        fn an_axis_holds_its_peak_under_a_few_short_distinct_labels(exponent in -9.0..10.0_f64) {
            let peak = 10_f64.powf(exponent);
            for unit in [Unit::Count, Unit::Millis, Unit::Dollars] {
                let ticks = unit.ticks(peak);
                prop_assert!((2..=5).contains(&ticks.len()) && ticks.last().unwrap().0 >= peak * 0.999_999, "{ticks:?}");
                prop_assert!(ticks.windows(2).all(|pair| pair[0].1 != pair[1].1 && pair[1].1.len() <= 7), "{ticks:?}");
            }
        }
    }
}
