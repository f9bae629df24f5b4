//! Turns deltas, which may repeat, skip or start again, into text that is printed once.

use std::collections::HashSet;

use schemas::{MessageId, event::Delta};

/// What to do to the screen.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Edit {
    Append(String),
    /// What was shown is void. This is the reply so far.
    Restart(String),
}

#[derive(Default)]
pub(super) struct LiveText {
    attempt: Option<MessageId>,
    /// The attempt's text, up to its first gap.
    received: String,
    /// What the screen has of this reply. It outlives an attempt, since the next often begins alike.
    shown: String,
    /// Attempts that were finished or replaced, whose late deltas are ignored.
    over: HashSet<MessageId>,
}

impl LiveText {
    pub(super) fn delta(&mut self, delta: &Delta) -> Option<Edit> {
        if self.over.contains(&delta.message_id) {
            return None;
        }
        if self.attempt.as_ref() != Some(&delta.message_id) {
            self.over.extend(self.attempt.replace(delta.message_id.clone()));
            self.received.clear();
        }
        let known = self.received.len().checked_sub(delta.offset)?;
        self.received.push_str(delta.text.get(known..)?);
        let text = visible(&self.received);
        if self.shown.starts_with(text) { None } else { catch_up(&mut self.shown, text) }
    }

    pub(super) fn reset(&mut self) {
        self.received.clear();
    }

    /// Completes the reply from its stored text, and makes ready for the next.
    pub(super) fn finish(&mut self, message_id: Option<MessageId>, text: &str) -> Option<Edit> {
        self.over.extend(self.attempt.take().into_iter().chain(message_id));
        self.received.clear();
        catch_up(&mut std::mem::take(&mut self.shown), visible(text))
    }
}

/// Trailing space waits for what follows it, so a blank reply prints nothing.
fn visible(text: &str) -> &str {
    text.trim_start_matches('\n').trim_end()
}

fn catch_up(shown: &mut String, text: &str) -> Option<Edit> {
    match text.strip_prefix(shown.as_str()) {
        Some("") => None,
        Some(rest) => {
            shown.push_str(rest);
            Some(Edit::Append(rest.to_owned()))
        }
        None => {
            text.clone_into(shown);
            Some(Edit::Restart(text.to_owned()))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delta(attempt: &str, offset: usize, text: &str) -> Delta {
        Delta { task_id: "t".parse().unwrap(), message_id: attempt.parse().unwrap(), offset, text: text.into() }
    }

    fn append(text: &str) -> Option<Edit> {
        Some(Edit::Append(text.into()))
    }

    #[test]
    fn any_run_of_lost_repeated_and_overlapping_deltas_prints_the_reply_once() {
        let whole = "a€ b\nç d";
        let pieces = [(0, "a€"), (4, " b\n"), (1, "€ b\nç"), (7, "ç d"), (0, whole)];
        for run in 0..pieces.len().pow(5) {
            let mut live = LiveText::default();
            let picks = (0..5).map(|place| pieces[run / pieces.len().pow(place) % pieces.len()]);
            let mut edits: Vec<_> = picks.map(|(offset, text)| live.delta(&delta("m", offset, text))).collect();
            edits.push(live.finish("m".parse().ok(), whole));
            edits.push(live.delta(&delta("m", 0, "a€")));
            let printed = edits.into_iter().flatten().map(|edit| match edit {
                Edit::Append(text) => text,
                Edit::Restart(_) => panic!("run {run} started again"),
            });
            assert_eq!(printed.collect::<String>(), whole, "run {run}");
        }
    }

    #[test]
    fn a_new_attempt_carries_on_while_it_agrees_and_restarts_when_it_differs() {
        let mut live = LiveText::default();
        assert_eq!(live.delta(&delta("first", 0, "One two")), append("One two"));
        live.reset();
        assert_eq!(live.delta(&delta("second", 0, "One")), None);
        assert_eq!(live.delta(&delta("first", 0, "One two late")), None);
        assert_eq!(live.delta(&delta("second", 3, " two three")), append(" three"));
        assert_eq!(live.delta(&delta("third", 0, "Uno")), Some(Edit::Restart("Uno".into())));
        assert_eq!(live.finish(None, "Un"), Some(Edit::Restart("Un".into())));
    }

    #[test]
    fn a_blank_reply_prints_nothing() {
        let mut live = LiveText::default();
        assert_eq!(live.delta(&delta("m", 0, " \n")), None);
        assert_eq!(live.finish(None, ""), None);
    }
}
