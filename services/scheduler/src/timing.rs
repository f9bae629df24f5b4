//! When a schedule fires. Nothing here reads the clock.

use std::{num::NonZeroU32, time::Duration};

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{ZonedDateTime, civil, fmt::temporal::Pieces, tz::TimeZone};
use schemas::{
    Problem, Timestamp,
    schedules::{ScheduleFields, Timing, Trigger},
    text,
};

/// A one-shot that is no later than this fires at once. An older time is a mistake.
const GRACE: Duration = Duration::from_secs(300);
const MAX_CRON_BYTES: usize = 500;

pub(crate) fn zone(name: &str) -> Result<TimeZone, Problem> {
    let unknown = || format!("{:?} is no time zone; give an IANA name, such as Europe/Berlin", text::preview(name, 80));
    TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| Problem::invalid(unknown()))
}

pub(crate) fn cron(pattern: &str) -> Result<Cron, Problem> {
    let refusal = |cause: &dyn std::fmt::Display| {
        let example = "give minute, hour, day, month and weekday, such as `0 8 * * 1-5`";
        Problem::invalid(format!("{:?} is no cron expression ({cause}); {example}", text::preview(pattern, 80)))
    };
    if pattern.len() > MAX_CRON_BYTES {
        return Err(refusal(&"it is too long"));
    }
    // As in Vixie cron: where the clocks change, a fixed time fires once, and a wildcard follows the clock.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
    parser.parse(pattern).map_err(|error| refusal(&error))
}

pub(crate) fn local(at: Timestamp, zone: TimeZone) -> ZonedDateTime {
    jiff::Timestamp::from_millisecond(at.millis()).unwrap_or_default().to_zoned_datetime(zone)
}

fn instant(typed: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let (typed, shown) = (typed.trim(), text::preview(typed, 80));
    let read = typed.parse::<jiff::Timestamp>().ok().or_else(|| {
        let pieces =
            Pieces::parse(typed).ok().filter(|it| it.offset().is_none() && it.time_zone_annotation().is_none())?;
        zone.to_timestamp(civil::DateTime::from_parts(pieces.date(), pieces.time()?)).ok()
    });
    let unread =
        || Problem::invalid(format!("`at`: {shown:?} is no time; write it as 2027-01-31 08:00, or in RFC 3339"));
    read.map(|at| Timestamp::from_millis(at.as_millisecond())).ok_or_else(unread)
}

/// What `fields` make of `old`. A new kind of timing replaces the old one.
pub(crate) fn merge(old: &Timing, fields: &ScheduleFields, now: Timestamp) -> Result<Timing, Problem> {
    let zone = zone(fields.timezone.as_deref().unwrap_or(&old.timezone))?;
    let given = Timing {
        cron: fields.cron.as_deref().map(text::one_line),
        at: fields.at.as_deref().map(|typed| instant(typed, &zone)).transpose()?,
        every_seconds: fields.every_seconds,
        trigger: fields.trigger.clone(),
        timezone: zone.iana_name().unwrap_or("UTC").into(),
    };
    let timing = match given {
        Timing { cron: None, at: None, trigger: None, every_seconds, timezone }
            if every_seconds.is_none() || pause(old).is_some() =>
        {
            Timing { every_seconds: every_seconds.or(old.every_seconds), timezone, ..old.clone() }
        }
        given => given,
    };
    let is_interval = timing.every_seconds.is_some() && pause(&timing).is_none();
    if [timing.cron.is_some(), timing.at.is_some(), timing.trigger.is_some(), is_interval]
        .iter()
        .filter(|is| **is)
        .count()
        != 1
    {
        return Err(Problem::invalid("give one of `cron`, `at`, `every_seconds` and `trigger`"));
    }
    if let Some(at) = timing.at.filter(|at| timing.at != old.at && *at + GRACE < now) {
        return Err(Problem::invalid(format!("`at`: {at} has passed")));
    }
    match &timing.cron {
        Some(pattern) if first(&timing, now)?.is_none() => {
            Err(Problem::invalid(format!("the cron expression {pattern:?} never comes round")))
        }
        _ => Ok(timing),
    }
}

/// For a trigger that has to be looked at, the pause between two looks.
pub(crate) fn pause(timing: &Timing) -> Option<Duration> {
    let usual = match timing.trigger.as_ref()? {
        Trigger::Url { .. } => 300,
        Trigger::Email { .. } => 60,
        Trigger::Folder { .. } => 10,
        Trigger::Webhook { .. } | Trigger::Subject { .. } => return None,
    };
    Some(Duration::from_secs(timing.every_seconds.map_or(usual, NonZeroU32::get).into()))
}

/// Of a schedule that begins, or is resumed, now.
pub(crate) fn first(timing: &Timing, now: Timestamp) -> Result<Option<Timestamp>, Problem> {
    timing.at.map_or_else(|| following(timing, now, now), |at| Ok(Some(at)))
}

/// The first firing after `now`, so that however many were missed since `due`, one makes up for them.
pub(crate) fn following(timing: &Timing, due: Timestamp, now: Timestamp) -> Result<Option<Timestamp>, Problem> {
    Ok(match timing {
        Timing { cron: Some(pattern), timezone, .. } => {
            let second = Timestamp::from_millis(now.millis() / 1000 * 1000);
            let next = cron(pattern)?.find_next_occurrence(&local(second, zone(timezone)?), false);
            next.ok().map(|next| Timestamp::from_millis(next.timestamp().as_millisecond()))
        }
        Timing { every_seconds: Some(seconds), trigger: None, .. } => {
            let period = u64::from(seconds.get());
            Some(due + Duration::from_secs((now.since(due).as_secs() / period + 1) * period))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests;
