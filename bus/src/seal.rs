//! What a service's message looks like on the wire: MessagePack, a format version and a MAC. A subject alone does
//! not prove its sender, because the broker delivers replies to any subject that a requester names.

use async_nats::{HeaderMap, jetstream::stream::LastRawMessageErrorKind};
use base64::{Engine, prelude::BASE64_URL_SAFE};
use bytes::Bytes;
use hmac::{Hmac, Mac};
use schemas::{Code, Context, FORMAT, Problem, ServiceName, subject};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::Sha256;

use crate::{Bus, MAX_INLINE_BYTES, unavailable};

/// The [`FORMAT`] that a message was written in.
pub const FORMAT_HEADER: &str = "Chancery-Format";
const MAC_HEADER: &str = "Chancery-Mac";
/// `BUCKET/NAME` of a body that is too large for one message.
const BODY_HEADER: &str = "Chancery-Body";

#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope<C, T> {
    pub(crate) context: C,
    pub(crate) body: T,
}

pub(crate) type Opened<T> = Envelope<Context, T>;

#[derive(Clone)]
pub(crate) struct Packet {
    pub(crate) headers: HeaderMap,
    pub(crate) payload: Bytes,
}

/// What a MAC binds a body to.
#[derive(Clone, Copy)]
pub(crate) struct Binding<'a> {
    pub(crate) peer: ServiceName,
    pub(crate) subject: &'a str,
    pub(crate) reply: &'a str,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, Problem> {
    // Room for most messages, which would otherwise be copied several times as they grow.
    let mut body = Vec::with_capacity(1024);
    rmp_serde::encode::write_named(&mut body, value).map_err(Problem::internal)?;
    Ok(body)
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Problem> {
    rmp_serde::from_slice(body).map_err(|error| Problem::internal(format!("unreadable message: {error}")))
}

/// The headers that every message starts with.
pub(crate) fn versioned() -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(FORMAT_HEADER, FORMAT.to_string());
    headers
}

impl From<async_nats::Message> for Packet {
    fn from(message: async_nats::Message) -> Self {
        Self { headers: message.headers.unwrap_or_default(), payload: message.payload }
    }
}

impl Packet {
    pub(crate) fn of(message: &async_nats::Message) -> Self {
        Self { headers: message.headers.clone().unwrap_or_default(), payload: message.payload.clone() }
    }

    pub(crate) fn check_format(&self) -> Result<(), Problem> {
        let newer = self.headers.get(FORMAT_HEADER).and_then(|format| Problem::if_newer("a message", format.as_str()));
        newer.map_or(Ok(()), Err)
    }

    /// The bucket and name of its body, if that is stored apart.
    pub(crate) fn body_at(&self) -> Option<(&str, &str)> {
        self.headers.get(BODY_HEADER)?.as_str().split_once('/')
    }

    /// False for anything that the broker was talked into delivering here, such as an acknowledgement.
    pub(crate) fn is_ours(&self) -> bool {
        self.headers.get(FORMAT_HEADER).is_some()
    }
}

impl Bus {
    /// Puts the body in `bucket` first if it is too large for one message. No two packets share a stored body, so
    /// that of a refused one can be erased.
    pub(crate) async fn pack(&self, body: Vec<u8>, bucket: &str) -> Result<Packet, Problem> {
        let mut headers = versioned();
        if body.len() <= MAX_INLINE_BYTES {
            return Ok(Packet { headers, payload: body.into() });
        }
        let name = hex::encode(rand::random::<[u8; 16]>());
        let put = async {
            let store = self.jetstream.get_object_store(bucket).await.map_err(unavailable)?;
            store.put(name.as_str(), &mut body.as_slice()).await.map(drop).map_err(unavailable)
        };
        Box::pin(put).await?;
        headers.insert(BODY_HEADER, format!("{bucket}/{name}"));
        Ok(Packet { headers, payload: Bytes::new() })
    }

    pub(crate) async fn unpack(&self, packet: &Packet) -> Result<Bytes, Problem> {
        packet.check_format()?;
        let Some((bucket, name)) = packet.body_at() else { return Ok(packet.payload.clone()) };
        let fetch = Box::pin(self.fetch(bucket, name));
        tokio::time::timeout(std::time::Duration::from_secs(30), fetch).await.map_err(unavailable)?
    }

    /// Reads chunk by chunk. The library's way needs a consumer, and the right to create one is the right to have
    /// messages delivered to any subject.
    async fn fetch(&self, bucket: &str, name: &str) -> Result<Bytes, Problem> {
        let store = self.jetstream.get_object_store(bucket).await.map_err(unavailable)?;
        let object = match store.info(name).await {
            Ok(object) => object,
            Err(error) => {
                let listing = format!("$O.{bucket}.M.{}", BASE64_URL_SAFE.encode(name));
                return Err(self.loss(bucket, &listing, 1).await.unwrap_or_else(|| unavailable(error)));
            }
        };
        let stream = self.jetstream.get_stream_no_info(format!("OBJ_{bucket}")).await.map_err(unavailable)?;
        let (chunks, mut body, mut next) = (format!("$O.{bucket}.C.{}", object.nuid), Vec::new(), 1);
        for _ in 0..object.chunks {
            let chunk = match stream.direct_get_next_for_subject(&chunks, Some(next)).await {
                Ok(chunk) => chunk,
                Err(error) => return Err(self.loss(bucket, &chunks, next).await.unwrap_or_else(|| unavailable(error))),
            };
            body.extend_from_slice(&chunk.payload);
            next = chunk.sequence + 1;
        }
        Ok(body.into())
    }

    /// The error for a part of a body that is gone for good. A replica may only lag, so this asks the leader.
    async fn loss(&self, bucket: &str, part: &str, from: u64) -> Option<Problem> {
        // A body in transit expires, and its sender's next try stores another.
        if bucket != subject::BODIES_BUCKET {
            return None;
        }
        let stream = self.jetstream.get_stream_no_info(format!("OBJ_{bucket}")).await.ok()?;
        let error = stream.get_first_raw_message_by_subject(part, from).await.err()?;
        (error.kind() == LastRawMessageErrorKind::NoMessageFound)
            .then(|| Problem::internal(format!("a message's body is missing from the bucket {bucket}")))
    }

    /// A message id that only the two peers can make. A client's ids share a stream's memory of duplicates with ours.
    pub(crate) fn sign_id(&self, to: Binding<'_>, id: &str) -> Result<String, Problem> {
        // No reply subject holds a space, so this is never the MAC of a body.
        let mac = self.mac(Binding { reply: "message id", ..to }, id.as_bytes())?.finalize().into_bytes();
        Ok(format!("{id}#{}", hex::encode(&mac[..16])))
    }

    pub(crate) async fn seal(&self, to: Binding<'_>, body: Vec<u8>, bucket: &str) -> Result<Packet, Problem> {
        let mac = hex::encode(self.mac(to, &body)?.finalize().into_bytes());
        let mut packet = self.pack(body, bucket).await?;
        packet.headers.insert(MAC_HEADER, mac);
        Ok(packet)
    }

    /// Fails with `forbidden` unless the peer sealed this body for this subject.
    pub(crate) async fn unseal<T: DeserializeOwned>(&self, from: Binding<'_>, packet: &Packet) -> Result<T, Problem> {
        decode(&self.authentic(from, packet).await?)
    }

    pub(crate) async fn authentic(&self, from: Binding<'_>, packet: &Packet) -> Result<Bytes, Problem> {
        // First, since a later format may sign in another way, and must not be dropped as a forgery.
        packet.check_format()?;
        let forged =
            || Problem::new(Code::Forbidden, format!("a message on {} is not from {}", from.subject, from.peer));
        let claimed =
            packet.headers.get(MAC_HEADER).and_then(|mac| hex::decode(mac.as_str()).ok()).ok_or_else(forged)?;
        let body = self.unpack(packet).await?;
        self.mac(from, &body)?.verify_slice(&claimed).map_err(|_| forged())?;
        Ok(body)
    }

    fn mac(&self, binding: Binding<'_>, body: &[u8]) -> Result<Hmac<Sha256>, Problem> {
        let mut mac = self.credentials.mac_with(binding.peer).ok_or_else(|| {
            Problem::internal(format!("the credentials of {} hold no key for {}", self.service(), binding.peer))
        })?;
        // No subject holds a newline, so the parts cannot run into each other.
        for part in [binding.subject.as_bytes(), b"\n", binding.reply.as_bytes(), b"\n", body] {
            mac.update(part);
        }
        Ok(mac)
    }
}
