//! A session with its messages, as `schemas::transcript` reads them from its log.

use schemas::{
    event::{Entry, Event},
    session::{SessionSummary, Transcript},
    transcript::{Item, Scribe},
};

pub(crate) fn of(mut session: SessionSummary, log: Vec<Entry>) -> Transcript {
    let (mut scribe, mut items, mut last_event_id) = (Scribe::default(), Vec::new(), 0);
    for event in log.into_iter().flat_map(|entry| entry.events) {
        last_event_id += 1;
        items.extend(scribe.take(&event));
        if let Event::StateChanged { state } = event {
            session.state = state;
        }
    }
    let messages = items.into_iter().chain(scribe.finish()).filter_map(|item| match item {
        Item::Message { message, .. } => Some(message),
        _ => None,
    });
    Transcript { session, messages: messages.collect(), last_event_id }
}
