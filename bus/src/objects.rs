//! Objects that never change, in the layout of JetStream's object store. The library's own writer leaves chunks behind
//! when it is interrupted or raced, and its reader needs a consumer.

use async_nats::jetstream::stream::{LastRawMessageErrorKind, Stream};
use base64::{Engine, prelude::BASE64_URL_SAFE};
use bytes::Bytes;
use schemas::{Digest, Problem, Timestamp, artifact::Piece};
use serde_json::json;

use crate::{
    Bus,
    seal::{Packet, versioned},
    store::Stored,
    unavailable,
};

/// The most that [`Object::piece`] returns.
pub const PIECE_BYTES: usize = 512 << 10;

/// A name in a bucket. It must always stand for the same content.
pub struct Object<'a> {
    bus: &'a Bus,
    bucket: &'a str,
    name: &'a str,
}

impl Bus {
    pub fn object<'a>(&'a self, bucket: &'a str, name: &'a str) -> Object<'a> {
        Object { bus: self, bucket, name }
    }
}

impl Object<'_> {
    /// Each chunk names the one before it, so writers that race or repeat add up to one copy.
    pub async fn put(&self, content: &Bytes, digest: Digest) -> Result<(), Problem> {
        let (mut last, chunks) = (0, self.chunks());
        for chunk in content.chunks(PIECE_BYTES) {
            let packet = Packet { headers: versioned(), payload: content.slice_ref(chunk) };
            last = match self.bus.store_after(last, chunks.clone(), packet).await? {
                Stored::At(stored) => stored,
                Stored::Beaten | Stored::Contested => {
                    self.piece(last + 1).await?.ok_or_else(|| unavailable("a chunk is still on its way"))?.next - 1
                }
            };
        }
        let listing = json!({
            "name": self.name,
            "bucket": self.bucket,
            "nuid": self.nuid(),
            "size": content.len(),
            "chunks": content.len().div_ceil(PIECE_BYTES),
            "digest": format!("SHA-256={}", BASE64_URL_SAFE.encode(digest.as_bytes())),
            "mtime": Timestamp::now(),
        });
        let packet = Packet { headers: versioned(), payload: listing.to_string().into() };
        self.bus.store_once(self.listing(), packet).await
    }

    /// `cursor` is 0, or the `next` of the piece before. Asks the leader, so `None` is never a replica's lag.
    pub async fn piece(&self, cursor: u64) -> Result<Option<Piece>, Problem> {
        match self.stream().await?.get_first_raw_message_by_subject(self.chunks(), cursor.max(1)).await {
            Ok(chunk) => Ok(Some(Piece { content: chunk.payload, next: chunk.sequence + 1 })),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// Also erases what an interrupted [`Self::put`] left.
    pub async fn erase(&self) -> Result<(), Problem> {
        let stream = self.stream().await?;
        for subject in [self.listing(), self.chunks()] {
            stream.purge().filter(subject).await.map_err(unavailable)?;
        }
        Ok(())
    }

    async fn stream(&self) -> Result<Stream<()>, Problem> {
        self.bus.jetstream.get_stream_no_info(format!("OBJ_{}", self.bucket)).await.map_err(unavailable)
    }

    fn nuid(&self) -> String {
        hex::encode(&Digest::of(self.name).as_bytes()[..16])
    }

    fn chunks(&self) -> String {
        format!("$O.{}.C.{}", self.bucket, self.nuid())
    }

    fn listing(&self) -> String {
        format!("$O.{}.M.{}", self.bucket, BASE64_URL_SAFE.encode(self.name))
    }
}
