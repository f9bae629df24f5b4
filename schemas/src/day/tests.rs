use proptest::prelude::*;

use super::{InvalidDay::*, *};

/// A Wednesday, in the small hours.
fn now() -> Timestamp {
    serde_json::from_value("2027-03-31T01:00:00Z".into()).unwrap()
}

#[test]
fn days_are_read_as_people_write_them() {
    let spellings = [
        ("2026-12-25", "25.12.2026|12/25/2026"),
        ("2026-12-01", "2026-12-01| 2026/12/1 |2026.12.01|20261201|1 Dec 2026|December 1st, 2026|01-DEC-2026"),
        ("2026-12-01", "2026-12-01 09:30|2026-12-01T23:59:59Z|2026-12-02T01:00:00+02:00"),
        ("2027-03-31", "today|Now|0d|30 minutes ago|31 March|mar 31"),
        ("2027-03-30", "yesterday|1d|-1d|1 day ago|2h|24h"),
        ("2027-03-17", "2w|14 days|2 weeks ago"),
        ("2027-02-28", "1mo|1 month ago"),
        ("2027-03-29 to 2027-04-04", "this week"),
        ("2027-03-22 to 2027-03-28", "last-week"),
        ("2027-02-01 to 2027-02-28", "2027-02|2027/2|02/2027|Feb 2027|february|last month"),
        ("2027-08-01 to 2027-08-31", "august"),
        ("2026-01-01 to 2026-12-31", "2026|last year"),
    ];
    for (meant, texts) in spellings {
        for text in texts.split('|') {
            assert_eq!(Days::named(text, now()).map(|days| days.to_string()).as_deref(), Ok(meant), "{text}");
        }
    }
}

#[test]
fn what_is_unclear_is_refused_with_its_cause() {
    let refusals = [
        (AmbiguousOrder, "01/12/2026|12-01-26|1/12"),
        (NoSuchDay, "2026-02-30|2026-13|31 April 2026|19998y"),
        (Minutes, "3m|-3m"),
        (Malformed, "|soon|7|ma|1 Dec 26|1798156800|２０２６"),
    ];
    for (cause, texts) in refusals {
        for text in texts.split('|') {
            assert_eq!(Days::named(text, now()), Err(cause), "{text}");
        }
    }
}

#[test]
fn a_range_takes_in_the_whole_of_both_its_ends() {
    let range = |since, until| Days::between(since, until, now()).map(|days| days.to_string()).map_err(|p| p.detail);
    assert_eq!(range(None, Some("")).unwrap(), "2027-03-02 to 2027-03-31");
    assert_eq!(range(Some("2026-11"), Some("2026-12")).unwrap(), "2026-11-01 to 2026-12-31");
    assert_eq!(range(None, Some("2026-12-30")).unwrap(), "2026-12-01 to 2026-12-30");
    assert!(range(Some("today"), Some("yesterday")).unwrap_err().contains("after `until`, 2027-03-30"));
    assert!(range(None, Some("soon")).unwrap_err().starts_with("`until` cannot be \"soon\": write a day"));
}

proptest! {
    #[test]
    fn an_instant_lies_in_its_day_which_reads_back(millis in 0..250_000_000_000_000_i64) {
        let day = Day::of(Timestamp::from_millis(millis));
        let days = Days::named(&day.to_string(), now())?;
        prop_assert!(days.millis().contains(&millis));
        prop_assert_eq!(days.iter().collect::<Vec<_>>(), [day]);
    }

    #[test]
    fn any_range_that_is_taken_crosses_the_bus(text in "[-+]?[0-9]{1,6}([-/ ][0-9]{1,3}){0,2}(d|y|mo| dec|é)?") {
        if let Ok(days) = Days::between(Some(&text), Some(&text), now()) {
            prop_assert!(!days.millis().is_empty());
            prop_assert_eq!(rmp_serde::from_slice::<Days>(&rmp_serde::to_vec(&days)?)?, days);
        }
    }
}
