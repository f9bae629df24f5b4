use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn time(text: &str) -> Timestamp {
    serde_json::from_value(text.into()).unwrap()
}

fn timing(fields: Value) -> Result<Timing, Problem> {
    let blank = Timing { timezone: "UTC".into(), ..Timing::default() };
    merge(&blank, &serde_json::from_value(fields).unwrap(), time("2027-01-01T00:00:00Z"))
}

fn firings(cron: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
    let timing = timing(json!({"cron": cron, "timezone": zone})).unwrap();
    let times = std::iter::successors(Some(time(from)), |at| following(&timing, *at, *at).unwrap());
    times.skip(1).take(count).map(|at| at.to_string()).collect()
}

#[test]
fn a_fixed_time_fires_once_on_the_days_that_skip_it_and_repeat_it() {
    let berlin = |from| firings("30 2 * * *", "Europe/Berlin", from, 2);
    assert_eq!(berlin("2027-03-27T12:00:00Z"), ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
    assert_eq!(berlin("2027-10-30T12:00:00Z"), ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    assert_eq!(berlin("2027-10-31T01:10:00Z")[0], "2027-11-01T01:30:00Z", "a restart in the repeated hour");
    let hourly = firings("0 * * * *", "Europe/Berlin", "2027-10-30T23:30:00Z", 3);
    assert_eq!(hourly, ["2027-10-31T00:00:00Z", "2027-10-31T01:00:00Z", "2027-10-31T02:00:00Z"]);
}

#[test]
fn weekdays_are_numbered_as_in_a_crontab() {
    let from = |cron, count| firings(cron, "UTC", "2027-01-01T00:00:00Z", count);
    for weekdays in ["15 6 * * 1-5", " 15\t6  * * mon-FRI "] {
        assert_eq!(from(weekdays, 2), ["2027-01-01T06:15:00Z", "2027-01-04T06:15:00Z"]);
    }
    for sunday in ["15 6 * * 0", "15 6 * * 7"] {
        assert_eq!(from(sunday, 1), ["2027-01-03T06:15:00Z"]);
    }
}

#[test]
fn a_time_is_read_in_its_zone_unless_it_has_an_offset() {
    for typed in ["2027-07-01 08:00", "2027-07-01T08:00:00", " 2027-07-01t06:00:00z", "2027-07-01T02:00-04:00"] {
        let read = timing(json!({"at": typed, "timezone": "europe/berlin"})).unwrap();
        assert_eq!((read.at, read.timezone.as_str()), (Some(time("2027-07-01T06:00:00Z")), "Europe/Berlin"), "{typed}");
    }
}

#[test]
fn what_is_wrong_is_named() {
    for (fields, words) in [
        (json!({"cron": "61 * * * *"}), "\"61 * * * *\" is no cron"),
        (json!({"cron": "0 0 30 2 *"}), "never comes round"),
        (json!({"cron": "@daily", "timezone": "Mars/Olympus"}), "\"Mars/Olympus\" is no time zone"),
        (json!({"at": "03/04/2027 08:00"}), "\"03/04/2027 08:00\" is no time"),
        (json!({"at": "2027-03-04"}), "is no time"),
        (json!({"at": "2026-12-31 08:00"}), "has passed"),
        (json!({"cron": "@daily", "every_seconds": 5}), "one of"),
        (json!({"trigger": {"type": "webhook"}, "every_seconds": 5}), "one of"),
        (json!({}), "one of"),
    ] {
        let refusal = timing(fields).unwrap_err().detail;
        assert!(refusal.contains(words), "{refusal}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(10), ..ProptestConfig::default() })]

    #[test]
    fn an_interval_keeps_its_phase_and_catches_up_once(seconds in 1..100_000_u32, late in 0..10_000_000_000_u64) {
        let (timing, due) = (timing(json!({"every_seconds": seconds})).unwrap(), time("2027-01-01T00:00:00.25Z"));
        let (now, period) = (due + Duration::from_millis(late), Duration::from_secs(seconds.into()));
        let next = following(&timing, due, now).unwrap().unwrap();
        prop_assert!(now < next && next <= now + period);
        prop_assert_eq!(next.since(due).as_millis() % period.as_millis(), 0);
    }

    #[test]
    fn a_cron_moves_on_in_any_zone(
        pattern in "(\\*|30|\\*/7) (\\*|0|2|1-3) \\* \\* (\\*|0|1-5)",
        zone in "Europe/Berlin|America/Santiago|Australia/Lord_Howe|Asia/Kathmandu",
        millis in 0..32_000_000_000_u64,
    ) {
        let (timing, now) = (timing(json!({"cron": pattern, "timezone": zone})).unwrap(), time("2027-01-01T00:00:00Z") + Duration::from_millis(millis));
        let next = following(&timing, now, now).unwrap().unwrap();
        prop_assert!(now < next && next.millis() % 60_000 == 0 && next.since(now) < Duration::from_hours(8 * 24));
    }
}
