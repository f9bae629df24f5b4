//! Unstored announcements. They carry no authority and can be lost, so nothing may depend on one alone.

use futures::{Stream, StreamExt, future::ready};
use schemas::Problem;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Bus, MAX_INLINE_BYTES,
    seal::{Packet, decode, encode, versioned},
    unavailable,
};

impl Bus {
    /// Drops the announcement if it is too large for one message, or if the bus is away.
    pub async fn announce(&self, subject: impl Into<String>, body: &impl Serialize) {
        if let Ok(payload) = encode(body)
            && payload.len() <= MAX_INLINE_BYTES
            && self.is_connected()
        {
            let _ = self.client.publish_with_headers(subject.into(), versioned(), payload.into()).await;
        }
    }

    /// Yields each readable announcement with its subject, until the stream is dropped.
    pub async fn listen<T: DeserializeOwned + Send>(
        &self,
        subject: String,
    ) -> Result<impl Stream<Item = (String, T)> + Send + Unpin + use<T>, Problem> {
        let messages = self.client.subscribe(subject).await.map_err(unavailable)?;
        Ok(messages.filter_map(|message| {
            let body = Packet::of(&message).check_format().and_then(|()| decode(&message.payload));
            let body = body.inspect_err(|problem| tracing::warn!(%problem, "dropped an announcement"));
            ready(body.ok().map(|body| (message.subject.to_string(), body)))
        }))
    }
}
