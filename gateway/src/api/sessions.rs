//! Listing, reading and following sessions.

use schemars::JsonSchema;
use schemas::{
    Page, PageRequest, SessionId,
    session::{GetSession, GetTranscript, ListSessions, SessionSummary, Transcript},
};
use serde::Deserialize;

use crate::{
    caller::Caller,
    events::EventStream,
    failure::{Failure, Reply},
    params::{Header, HeaderField, Id, Params},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SessionFilter {
    /// Words that the first 200 bytes of one of its prompts must all hold, whatever their case and accents.
    search: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

pub(super) async fn list_sessions(
    caller: Caller,
    Params(filter): Params<SessionFilter>,
) -> Reply<Page<SessionSummary>> {
    caller.relay(&ListSessions { search: filter.search, page: PageRequest { cursor: filter.cursor } }).await
}

pub(super) async fn get_session(caller: Caller, Id(id): Id<SessionId>) -> Reply<Transcript> {
    caller.relay(&GetTranscript { id }).await
}

/// Start after the event with this `id`.
#[derive(JsonSchema)]
pub(super) struct LastEventId(u64);

impl HeaderField for LastEventId {
    const NAME: &str = "Last-Event-ID";
    const EXPECTED: &str = "the `id` of an earlier event, which is a whole number";

    fn parse(text: &str) -> Option<Self> {
        // In server-sent events, an empty id means that none has been seen.
        if text.is_empty() { Some(Self(0)) } else { text.parse().ok().map(Self) }
    }
}

pub(super) async fn follow_session(
    caller: Caller,
    Id(id): Id<SessionId>,
    Header(last): Header<LastEventId>,
) -> Result<EventStream, Failure> {
    // The log is read straight from the bus, so this is what keeps one organisation out of another's.
    let session = caller.ask(&GetSession { id }).await?;
    Ok(EventStream::follow(&caller, session.id, last.map_or(0, |last| last.0)).await?)
}
