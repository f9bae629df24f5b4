//! What changes on an open chat page, as server-sent events: `turns` for the log, `draft` for live text, and
//! `moved` when the chat goes on in another session.

use std::collections::VecDeque;

use axum::response::{Response, sse::Event};
use futures::stream;
use gateway::{
    Failure,
    events::{self, EventStream, Frame, Reset},
};
use schemas::{Problem, SessionId, event::Delta, session::GetSession};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{conversation::Conversation, draft::Draft, parts::TurnView};
use crate::{
    input::{Path, Query},
    visitor::Visitor,
};

#[derive(Deserialize)]
pub(super) struct Position {
    /// How many of the log's events the page shows.
    after: u64,
}

struct Live {
    visitor: Visitor,
    stream: EventStream,
    conversation: Conversation,
    draft: Draft,
    known: u64,
    unsent: VecDeque<Event>,
}

pub(super) async fn follow(
    visitor: Visitor,
    Path(id): Path<SessionId>,
    Query(Position { after }): Query<Position>,
) -> Result<Response, Failure> {
    let session = visitor.read(&GetSession { id }).await?;
    let (conversation, stream) = Conversation::open(&visitor, &session.id).await?;
    let gateway = visitor.caller.gateway.clone();
    let mut live =
        Live { visitor, stream, conversation, draft: Draft::default(), known: after, unsent: VecDeque::new() };
    live.send_turns().await?;
    // A problem just ends the stream. The page opens another, and its frame says which service is down.
    let changes = stream::unfold(live, |mut live| async { Some((Ok(live.next().await.ok()?), live)) });
    Ok(events::respond(&gateway, changes))
}

impl Live {
    async fn next(&mut self) -> Result<Event, Problem> {
        loop {
            if let Some(event) = self.unsent.pop_front() {
                return Ok(event);
            }
            let mut frames = vec![self.stream.next_frame().await?];
            frames.extend(self.stream.ready());
            for frame in frames {
                match frame {
                    Frame::Stored(stored) => self.conversation.apply(stored.event),
                    Frame::Delta(delta) => {
                        self.send_turns().await?;
                        let stroke = self.draft.extend(delta);
                        self.send("draft", stroke)?;
                    }
                    Frame::Reset(Reset { task_id, message_id }) => {
                        let blank = self.draft.extend(Delta { task_id, message_id, offset: 0, text: String::new() });
                        self.send("draft", blank)?;
                    }
                    Frame::Problem(problem) => return Err(problem),
                }
            }
            self.send_turns().await?;
        }
    }

    async fn send_turns(&mut self) -> Result<(), Problem> {
        let (conversation, known) = (&self.conversation, self.known);
        if let Some(id) = conversation.moved_to.clone() {
            // If the successor is not listed yet, this ends the stream, and the page opens another.
            let successor = self.visitor.read(&GetSession { id }).await?;
            return self.send("moved", successor.id);
        }
        if conversation.events <= known {
            return Ok(());
        }
        let mut turns = Vec::new();
        for turn in &conversation.turns {
            if turn.changed > known {
                turns.push(TurnView::render(&self.visitor, turn, known).await?);
            }
        }
        let (after, running, ends_draft) =
            (conversation.events, conversation.running(), conversation.draft_ended > known);
        self.known = after;
        self.send("turns", json!({ "turns": turns, "after": after, "running": running, "endsDraft": ends_draft }))
    }

    fn send(&mut self, name: &str, data: impl Serialize) -> Result<(), Problem> {
        self.unsent.push_back(Event::default().event(name).json_data(data).map_err(Problem::internal)?);
        Ok(())
    }
}
