//! Days of the UTC calendar, and the ways in which people write them.

use std::fmt;

use jiff::{SignedDuration, Span, ToSpan, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Problem, Timestamp, text::preview};

const EPOCH: Date = Date::constant(1970, 1, 1);
const DAYS_BY_DEFAULT: u32 = 30;
const MONTHS: &str = "january february march april may june july august september october november december";

/// A day in UTC, such as `2026-12-01`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = "date"))]
pub struct Day(#[schemars(with = "String")] Date);

impl Day {
    pub const MILLIS: i64 = 86_400_000;

    pub fn of(at: Timestamp) -> Self {
        Self(EPOCH.saturating_add(SignedDuration::from_millis(at.millis())))
    }

    /// Its midnight, in milliseconds since the Unix epoch.
    pub fn start_millis(self) -> i64 {
        self.0.duration_since(EPOCH).as_secs() * 1000
    }

    pub fn first_of_month(self) -> Self {
        Self(self.0.first_of_month())
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A run of days, with both its ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Days {
    pub since: Day,
    /// This day is included.
    pub until: Day,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDay {
    #[error("write a day as 2026-12-01, a month as 2026-12, an age as 7d, or today, yesterday or last month")]
    Malformed,
    #[error("its day and month could be either way round: write the year first, as in 2026-12-01")]
    AmbiguousOrder,
    #[error("`m` means minutes, and this goes by the day: write months as `mo`")]
    Minutes,
    #[error("the calendar has no such day")]
    NoSuchDay,
}

impl Days {
    pub fn ending(until: Day, count: u32) -> Self {
        let before = SignedDuration::from_hours(24 * (i64::from(count) - 1));
        Self { since: Day(until.0.saturating_sub(before)), until }
    }

    /// From the first day that `since` names to the last that `until` does. By default, the 30 days up to today.
    pub fn between(since: Option<&str>, until: Option<&str>, now: Timestamp) -> Result<Self, Problem> {
        let until = Self::read("until", until, now)?.map_or(Day::of(now), |days| days.until);
        let since = Self::read("since", since, now)?.unwrap_or(Self::ending(until, DAYS_BY_DEFAULT)).since;
        if since > until {
            return Err(Problem::invalid(format!("`since` is {since}, which is after `until`, {until}")));
        }
        Ok(Self { since, until })
    }

    /// The value of the field `name`, unless it is blank.
    pub fn read(name: &str, text: Option<&str>, now: Timestamp) -> Result<Option<Self>, Problem> {
        let days = text.filter(|text| !text.trim().is_empty()).map(|text| {
            let refusal = |cause| Problem::invalid(format!("`{name}` cannot be {:?}: {cause}", preview(text, 40)));
            Self::named(text, now).map_err(refusal)
        });
        days.transpose()
    }

    /// The day, week, month or year that a person means. An instant or an age means the day that holds it.
    pub fn named(text: &str, now: Timestamp) -> Result<Self, InvalidDay> {
        let (text, today) = (text.trim(), Day::of(now).0);
        if let Some(date) = day_of_instant(text) {
            return Ok(Self::day(date));
        }
        let text = text.to_lowercase();
        if let Some(age) = age(&text)? {
            let now = jiff::Timestamp::from_millisecond(now.millis()).unwrap_or_default();
            let then = TimeZone::UTC.to_datetime(now).checked_sub(age);
            return then.map(|then| Self::day(then.date())).map_err(|_| InvalidDay::NoSuchDay);
        }
        let words: Vec<_> = text.split([' ', '-', '/', '.', ',', '_']).filter(|word| !word.is_empty()).collect();
        let monday = today.saturating_sub(today.weekday().to_monday_zero_offset().days());
        match words[..] {
            ["today" | "now"] => Ok(Self::day(today)),
            ["yesterday"] => Ok(Self::day(today.saturating_sub(1.day()))),
            ["this", "week"] => Ok(Self::week(monday)),
            ["last", "week"] => Ok(Self::week(monday.saturating_sub(1.week()))),
            ["this", "month"] => Ok(Self::month(today)),
            ["last", "month"] => Ok(Self::month(today.saturating_sub(1.month()))),
            ["this", "year"] => Ok(Self::year(today)),
            ["last", "year"] => Ok(Self::year(today.saturating_sub(1.year()))),
            _ => Self::on_calendar(&words, today.year()),
        }
    }

    fn on_calendar(words: &[&str], this_year: i16) -> Result<Self, InvalidDay> {
        use Word::{Month, Number, Year};
        let date = |year, month, day| Date::new(year, month, day).map_err(|_| InvalidDay::NoSuchDay);
        let words: Vec<_> = words.iter().copied().map(Word::read).collect::<Result<_, _>>()?;
        match words[..] {
            [Year(year), Number(month) | Month(month), Number(day)]
            | [Number(day), Month(month), Year(year)]
            | [Month(month), Number(day), Year(year)] => date(year, month, day).map(Self::day),
            [Number(day), Month(month)] | [Month(month), Number(day)] => date(this_year, month, day).map(Self::day),
            [Year(year), Number(month) | Month(month)] | [Number(month) | Month(month), Year(year)] => {
                date(year, month, 1).map(Self::month)
            }
            [Month(month)] => date(this_year, month, 1).map(Self::month),
            [Year(year)] => date(year, 1, 1).map(Self::year),
            [Number(one), Number(other), Year(year)] if one == other || one.max(other) > 12 => {
                date(year, one.min(other), one.max(other)).map(Self::day)
            }
            [Number(_), Number(_), ..] => Err(InvalidDay::AmbiguousOrder),
            _ => Err(InvalidDay::Malformed),
        }
    }

    fn day(date: Date) -> Self {
        Self { since: Day(date), until: Day(date) }
    }

    fn week(monday: Date) -> Self {
        Self { since: Day(monday), until: Day(monday.saturating_add(6.days())) }
    }

    fn month(date: Date) -> Self {
        Self { since: Day(date.first_of_month()), until: Day(date.last_of_month()) }
    }

    fn year(date: Date) -> Self {
        Self { since: Day(date.first_of_year()), until: Day(date.last_of_year()) }
    }

    /// From its first millisecond to the first one after it.
    pub fn millis(self) -> std::ops::Range<i64> {
        self.since.start_millis()..self.until.start_millis() + Day::MILLIS
    }

    pub fn iter(self) -> impl Iterator<Item = Day> {
        self.since.0.series(1.day()).map(Day).take_while(move |&day| day <= self.until)
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.since == self.until { self.since.fmt(f) } else { write!(f, "{} to {}", self.since, self.until) }
    }
}

/// ISO 8601, in any of its forms. A time with no offset is in UTC.
fn day_of_instant(text: &str) -> Option<Date> {
    let with_offset = text.parse().map(|at| TimeZone::UTC.to_datetime(at).date());
    with_offset.or_else(|_| text.parse()).ok()
}

/// `7d`, `-7d` and `7 days ago` all look back.
fn age(text: &str) -> Result<Option<Span>, InvalidDay> {
    let Ok(span) = text.parse::<Span>() else { return Ok(None) };
    if text.trim_start_matches(['-', '+']).trim_start_matches(|c: char| c.is_ascii_digit()) == "m" {
        return Err(InvalidDay::Minutes);
    }
    Ok(Some(span.abs()))
}

#[derive(Clone, Copy)]
enum Word {
    Year(i16),
    /// By its name, or at least three letters of it.
    Month(i8),
    Number(i8),
}

impl Word {
    fn read(word: &str) -> Result<Self, InvalidDay> {
        let month = MONTHS.split(' ').zip(1..).find(|(name, _)| word.len() >= 3 && name.starts_with(word));
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word);
        let read = match (month, digits.len()) {
            (Some((_, month)), _) => Some(Self::Month(month)),
            (None, 4) => digits.parse().ok().map(Self::Year),
            (None, 1 | 2) => digits.parse().ok().map(Self::Number),
            _ => None,
        };
        read.ok_or(InvalidDay::Malformed)
    }
}

#[cfg(test)]
mod tests;
