//! Reading server-sent events.

use futures::{StreamExt, stream::BoxStream};
use reqwest::{Method, RequestBuilder};
use schemas::SessionId;
use serde_json::Value;
use sse_stream::{Sse, SseByteStream};

use crate::{Account, within};

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    pub id: Option<String>,
    /// The `event` field.
    pub name: String,
    /// The `data` field, as JSON.
    pub data: Value,
}

/// An open stream of events.
pub struct Events(BoxStream<'static, Result<Sse, sse_stream::Error>>);

impl Events {
    /// Sends a request, and requires an event stream in reply.
    pub async fn open(request: RequestBuilder) -> Self {
        let response = within("an event stream", request.send()).await.expect("the gateway answers");
        assert_eq!(response.status(), 200, "{:?}", response.text().await);
        Self(SseByteStream::new(response.bytes_stream()).boxed())
    }

    /// `None` once the stream has ended or broken.
    pub async fn next(&mut self) -> Option<Event> {
        let reading = async {
            loop {
                if let Sse { id, event, data: Some(data), .. } = self.0.next().await?.ok()? {
                    let data = serde_json::from_str(&data).unwrap_or_else(|error| panic!("{error} in {data:?}"));
                    return Some(Event { id, name: event.unwrap_or_else(|| "message".into()), data });
                }
            }
        };
        within("the next event", reading).await
    }

    /// Every event up to and including the first that is `last`.
    pub async fn through(&mut self, last: impl Fn(&Event) -> bool) -> Vec<Event> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&last) {
            let event = self.next().await.unwrap_or_else(|| panic!("the stream ended early, after {events:#?}"));
            events.push(event);
        }
        events
    }
}

impl Account {
    /// Follows a session from its start.
    pub async fn events(&self, session: &SessionId) -> Events {
        Events::open(self.events_request(session)).await
    }

    pub async fn events_after(&self, session: &SessionId, last_event_id: &str) -> Events {
        Events::open(self.events_request(session).header("last-event-id", last_event_id)).await
    }

    fn events_request(&self, session: &SessionId) -> RequestBuilder {
        self.request(Method::GET, &format!("/v1/sessions/{session}/events"))
    }
}
