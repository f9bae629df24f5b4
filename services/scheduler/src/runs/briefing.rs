//! What a run is told beside its prompt.

use schemas::{Problem, Timestamp, errand::Briefing, schedules::Run};

use crate::{
    plan::{Firing, Plan, payload},
    timing,
};

const QUIET: &str = "NOTHING NEW";

/// Models add a full stop, emphasis or quotes.
pub(super) fn is_quiet(answer: &str) -> bool {
    answer.trim_matches(|mark: char| !mark.is_alphanumeric()).eq_ignore_ascii_case(QUIET)
}

pub(super) fn of(plan: &Plan, firing: &Firing, report: Option<Run>, now: Timestamp) -> Result<Briefing, Problem> {
    let (schedule, mut exposure) = (&plan.schedule, plan.schedule.exposure.clone());
    let zone = timing::zone(&schedule.timing.timezone)?;
    let said = |at| timing::local(at, zone.clone()).strftime("%A %F %R").to_string();
    let what =
        if schedule.session_id.is_some() { "This is the wake-up that you set" } else { "This is a scheduled run" };
    let mut note =
        format!("{what}, and no one is watching. It is {}, in the time zone {}. ", said(now), schedule.timing.timezone);
    if now.since(firing.run.due_at).as_secs() >= 60 {
        note += &format!("It was due on {}. ", said(firing.run.due_at));
    }
    note += &plan
        .last_good_at
        .map_or("It has had no good run yet.".into(), |at| format!("Its last good run ended on {}.", said(at)));
    note += &format!(" Your answer is delivered as it is. If there is nothing to report, answer exactly: {QUIET}");
    let mut enclosures = Vec::new();
    if let Some(Run { output: Some(output), ended_at: Some(at), labels, .. }) = report {
        enclosures.push(payload(&format!("The last result, of {}", said(at)), &output));
        exposure.labels.extend(labels);
    }
    enclosures.extend(firing.payload.clone());
    exposure.labels.extend(firing.run.labels.iter().cloned());
    exposure.untrusted |= !enclosures.is_empty();
    Ok(Briefing { note, enclosures, exposure, ..Briefing::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bare_words_keep_a_run_silent() {
        for quiet in ["NOTHING NEW", "Nothing new.", "**NOTHING NEW**\n", "\"nothing new\""] {
            assert!(is_quiet(quiet), "{quiet}");
        }
        for loud in ["", "Nothing new, but the disk is full", "1. NOTHING NEW"] {
            assert!(!is_quiet(loud), "{loud}");
        }
    }
}
