//! A session as server-sent events: its log, then whatever follows. A follower holds no consumer on the broker.

mod feed;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::response::{
    IntoResponse, Response,
    sse::{self, KeepAlive, Sse},
};
use feed::Feed;
pub use feed::{Frame, Reset, StoredEvent};
use futures::{Stream, StreamExt, stream, stream::BoxStream};
use schemas::{
    OrgId, Problem, SessionId,
    catalogue::events::{DELTA, PROBLEM, RESET},
    event::{Delta, Event},
    subject,
};
use tokio::time::{Instant, sleep_until};

use crate::{
    Gateway,
    caller::{Caller, PATIENCE},
    crowd::Member,
    openapi::{Describe, Operation},
};

/// The word of an append can be lost, so the log is also read this often.
const REREAD: Duration = Duration::from_secs(1);
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub struct EventStream {
    gateway: Arc<Gateway>,
    org: OrgId,
    session: SessionId,
    /// Whether the stream goes on into a session's successor, counting events as if the two logs were one.
    follows_moves: bool,
    appends: BoxStream<'static, ()>,
    deltas: BoxStream<'static, Delta>,
    /// How far the log has been read, and when.
    sequence: u64,
    read_at: Instant,
    /// When the text so far was last asked for.
    asked_at: Option<Instant>,
    /// Whether the follower has gone past the stored events that it found.
    has_begun: bool,
    feed: Feed,
    unsent: VecDeque<Frame>,
    member: Member,
}

impl EventStream {
    /// Starts after the first `known` events. The session must be one that the caller may read.
    pub async fn open(caller: &Caller, session: SessionId, known: u64) -> Result<Self, Problem> {
        Self::start(caller, session, known, false).await
    }

    /// The same, but it goes wherever the conversation moves.
    pub async fn follow(caller: &Caller, session: SessionId, known: u64) -> Result<Self, Problem> {
        Self::start(caller, session, known, true).await
    }

    async fn start(caller: &Caller, session: SessionId, known: u64, follows_moves: bool) -> Result<Self, Problem> {
        let (appends, deltas) = subscribe(&caller.gateway, &session).await?;
        let mut events = Self {
            follows_moves,
            gateway: caller.gateway.clone(),
            org: caller.context.org.clone(),
            session,
            appends,
            deltas,
            sequence: 0,
            read_at: Instant::now(),
            asked_at: None,
            has_begun: false,
            feed: Feed::after(known),
            unsent: VecDeque::new(),
            member: caller.gateway.followers.join(&caller.context.org),
        };
        events.read_log().await?;
        match events.feed.counted() {
            stored if stored < known => {
                Err(Problem::invalid(format!("Last-Event-ID is {known}, but the session has only {stored} events")))
            }
            _ => Ok(events),
        }
    }

    async fn read_log(&mut self) -> Result<(), Problem> {
        while let Some(successor) = self.read_entries().await?.filter(|_| self.follows_moves) {
            (self.appends, self.deltas) = subscribe(&self.gateway, &successor).await?;
            (self.session, self.sequence, self.has_begun) = (successor, 0, false);
        }
        Ok(())
    }

    /// Returns the session's successor, if it has just moved.
    async fn read_entries(&mut self) -> Result<Option<SessionId>, Problem> {
        let mut successor = None;
        let (bus, session, sequence) = (&self.gateway.bus, &self.session, self.sequence);
        let tail = bus::retry(PATIENCE, || Box::pin(bus.read_log(session, sequence))).await?;
        (self.sequence, self.read_at) = (tail.sequence, Instant::now());
        for entry in tail.entries {
            // An empty log belongs to no one yet, so each entry is checked and not only the session.
            if entry.org != self.org {
                return Err(Problem::not_found("session", &self.session));
            }
            for event in entry.events {
                if let Event::Moved(moved) = &event {
                    successor = Some(moved.to.clone());
                }
                self.unsent.extend(self.feed.stored(event, entry.at));
            }
        }
        Ok(successor)
    }

    /// The frames that need no waiting. Just after `open`, they are the stored events.
    pub fn ready(&mut self) -> impl Iterator<Item = Frame> {
        self.unsent.drain(..)
    }

    /// Asks for the text so far, if the follower came in the middle of a task or has missed a piece.
    async fn catch_up(&mut self) {
        let is_late = !std::mem::replace(&mut self.has_begun, true) && self.feed.is_running();
        if is_late || (self.feed.has_gap() && self.asked_at.is_none_or(|at| at.elapsed() >= REREAD)) {
            self.asked_at = Some(Instant::now());
            self.gateway.bus.announce(subject::RECAP, &self.session).await;
        }
    }

    /// A problem comes as the error, never as a frame.
    pub async fn next_frame(&mut self) -> Result<Frame, Problem> {
        loop {
            if let Some(frame) = self.unsent.pop_front() {
                return Ok(frame);
            }
            self.catch_up().await;
            tokio::select! {
                // Text first: once its reply has been read from the log, it is too late to show.
                biased;
                Some(delta) = self.deltas.next() => {
                    if !self.feed.continues(&delta) {
                        self.read_log().await?;
                    }
                    self.unsent.extend(self.feed.live(delta));
                }
                Some(()) = self.appends.next() => self.read_log().await?,
                () = sleep_until(self.read_at + self.member.pause(REREAD)) => self.read_log().await?,
            }
        }
    }
}

/// Comes before the first read of the log, so that nothing falls between the two.
async fn subscribe(
    gateway: &Gateway,
    session: &SessionId,
) -> Result<(BoxStream<'static, ()>, BoxStream<'static, Delta>), Problem> {
    let appends = gateway.bus.watch_log(session).await?.ready_chunks(1024).map(drop).boxed();
    Ok((appends, gateway.bus.listen(subject::session_delta(session)).await?.map(|(_, delta)| delta).boxed()))
}

/// Sends `events` until they end or the gateway stops. The client then resumes at the next gateway.
pub fn respond(
    gateway: &Gateway,
    events: impl Stream<Item = Result<sse::Event, axum::Error>> + Send + 'static,
) -> Response {
    respond_to_the_end(events.take_until(gateway.bus.stopping().clone().cancelled_owned()))
}

/// For events that end by themselves when the gateway stops.
pub(crate) fn respond_to_the_end(
    events: impl Stream<Item = Result<sse::Event, axum::Error>> + Send + 'static,
) -> Response {
    // Without this header, nginx holds the stream back until its buffer fills.
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE))).into_response()
}

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        let gateway = self.gateway.clone();
        let frames = stream::unfold(Some(self), |events| async {
            let mut events = events?;
            Some(match events.next_frame().await {
                Ok(frame) => (frame, Some(events)),
                Err(problem) => (Frame::Problem(problem), None),
            })
        });
        respond(&gateway, frames.map(encode))
    }
}

fn encode(frame: Frame) -> Result<sse::Event, axum::Error> {
    let event = sse::Event::default();
    match &frame {
        Frame::Stored(stored) => event.event(stored.event.name()).id(stored.number.to_string()),
        Frame::Delta(_) => event.event(DELTA.name),
        Frame::Reset(_) => event.event(RESET.name),
        Frame::Problem(_) => event.event(PROBLEM.name),
    }
    .json_data(frame)
}

impl Describe for EventStream {
    fn describe(operation: &mut Operation<'_>) {
        let description = "Server-sent events; the schema is that of each `data`. A stored event is named by its `type` \
                           and has an `id`. `delta`, `reset` and a final `problem` have none.";
        let schema = operation.schema::<Frame>();
        operation.response("200", description, "text/event-stream", schema);
    }
}
