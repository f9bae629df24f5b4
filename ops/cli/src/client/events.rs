//! A session's event stream, kept whole across reconnections.

use anyhow::Result;
use futures::StreamExt;
use reqwest::{Method, Response};
use schemas::{
    Code, Problem, SessionId, TaskId,
    event::{Delta, Event},
};
use serde::Deserialize;
use sse_stream::{Sse, SseByteStream};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    api::{Api, RETRY_PAUSE, refused_as},
    screen::line,
};

pub(super) enum Update {
    Stored(Box<Event>),
    Delta(Delta),
    Reset(Reset),
}

#[derive(Deserialize)]
pub(super) struct Reset {
    pub task_id: TaskId,
}

pub(super) struct Events {
    updates: mpsc::Receiver<Result<Update>>,
    _reader: AbortOnDropHandle<()>,
}

impl Events {
    /// Follows the session from the event after `last_id`; 0 is its start.
    pub(super) fn follow(api: &Api, session: &SessionId, last_id: u64) -> Self {
        let (sender, updates) = mpsc::channel(256);
        let mut reader = Reader { api: api.clone(), path: format!("/v1/sessions/{session}/events"), last_id, sender };
        let reading = tokio::spawn(async move {
            if let Err(error) = reader.run().await {
                let _ = reader.sender.send(Err(error)).await;
            }
        });
        Self { updates, _reader: AbortOnDropHandle::new(reading) }
    }

    /// Cancel safe.
    pub(super) async fn next(&mut self) -> Result<Update> {
        self.updates.recv().await.unwrap_or_else(|| Err(anyhow::anyhow!("the event stream has ended")))
    }
}

struct Reader {
    api: Api,
    path: String,
    last_id: u64,
    sender: mpsc::Sender<Result<Update>>,
}

impl Reader {
    async fn run(&mut self) -> Result<()> {
        loop {
            let last_id = self.last_id;
            match self.api.open(Method::GET, &self.path, |request| request.header("Last-Event-ID", last_id)).await {
                Ok(response) => self.forward(response).await?,
                // A new session has no log until its first task leaves the queue.
                Err(error) if last_id == 0 && refused_as(&error, Code::NotFound) => {}
                Err(error) => return Err(error),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Returns `Ok` when the connection is lost and worth making again.
    async fn forward(&mut self, response: Response) -> Result<()> {
        let mut frames = SseByteStream::new(response.bytes_stream());
        while let Some(Ok(Sse { event, data, id, .. })) = frames.next().await {
            let data = data.unwrap_or_default();
            // What does not parse is a kind of event from a newer release, and is passed over.
            let update = match (event.as_deref(), id.and_then(|id| id.parse().ok())) {
                (Some("delta"), _) => serde_json::from_str(&data).map(Update::Delta),
                (Some("reset"), _) => serde_json::from_str(&data).map(Update::Reset),
                (Some("problem"), _) => {
                    return match serde_json::from_str::<Problem>(&data) {
                        Ok(problem) if problem.status != 503 => Err(anyhow::anyhow!(line(problem))),
                        _ => Ok(()),
                    };
                }
                (_, Some(id)) => {
                    self.last_id = id;
                    serde_json::from_str(&data).map(Update::Stored)
                }
                (_, None) => serde_json::from_str(&data).map(Update::Stored),
            };
            if let Ok(update) = update {
                let _ = self.sender.send(Ok(update)).await;
            }
        }
        Ok(())
    }
}
