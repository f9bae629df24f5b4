//! What the router asks of a platform. Adding one is a module here, and its line in [`PLATFORMS`].

mod console;
mod discord;
mod http;
mod matrix;
mod setup;
mod slack;
mod socket;
mod teams;
mod telegram;

use std::{fmt, time::Duration};

use anyhow::Context as _;
use async_trait::async_trait;
use bytes::Bytes;
use schemas::{
    ArtifactId, Problem, Timestamp,
    artifact::Artifact,
    gateways::{ChatHookReply, ReceiveChatHook},
};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub(crate) use setup::Setup;

use crate::{connection::Line, prose::Prose};

/// Telegram hands a bot no larger file, and one limit for all is easier to tell people.
pub(crate) const MAX_DOWNLOAD_BYTES: usize = 20_000_000;

type Open = fn(&mut Setup) -> anyhow::Result<Box<dyn Platform>>;

const PLATFORMS: [(&str, Open); 6] = [
    ("console", console::open),
    ("discord", discord::open),
    ("matrix", matrix::open),
    ("slack", slack::open),
    ("teams", teams::open),
    ("telegram", telegram::open),
];

#[cfg(any(test, feature = "fuzz"))]
pub(crate) type Fits = fn(&Prose) -> bool;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) const LIMITS: [(&str, Fits); 5] = [
    ("discord", discord::fits),
    ("matrix", matrix::fits),
    ("slack", slack::fits),
    ("teams", teams::fits),
    ("telegram", telegram::fits),
];

pub(crate) struct Adapter {
    pub(crate) platform: Box<dyn Platform>,
    pub(crate) secrets: Vec<SecretString>,
}

/// Reads the settings and the secrets, and reaches no server.
pub(crate) fn open(mut setup: Setup) -> anyhow::Result<Adapter> {
    let known = PLATFORMS.iter().find(|(name, _)| *name == setup.settings.platform.as_str());
    let (_, open) =
        known.with_context(|| format!("`platform` is one of {}", PLATFORMS.map(|(name, _)| name).join(", ")))?;
    Ok(Adapter { platform: open(&mut setup)?, secrets: setup.finish()? })
}

/// `key` is the same on every try of one request, for a platform that can use it to drop a repeat.
#[async_trait]
pub(crate) trait Platform: Send + Sync {
    fn manner(&self) -> &'static Manner;

    /// Whether it goes in one message.
    fn fits(&self, piece: &Prose) -> bool;

    /// Tries the token, and returns what the platform calls the bot.
    async fn identify(&self) -> Result<String, Fault>;

    /// Receives until the connection ends. `Ok` means that the platform asked for a new one.
    async fn listen(&self, line: &Line<'_>) -> Result<(), Fault>;

    /// Proves and reads a webhook. Any replica may be given one.
    async fn receive(&self, _hook: &ReceiveChatHook) -> Result<Received, Fault> {
        Err(Fault::Unauthorized("it takes no webhook".into()))
    }

    /// Returns the platform's id for the message.
    async fn post(&self, to: &Address, key: &str, message: &Message) -> Result<String, Fault>;

    async fn edit(&self, to: &Address, key: &str, id: &str, message: &Message) -> Result<(), Fault>;

    async fn show_typing(&self, to: &Address, is_on: bool) -> Result<(), Fault>;

    async fn download(&self, from: &Address, file: &FileRef) -> Result<Bytes, Fault>;

    async fn upload(&self, to: &Address, key: &str, upload: Upload<'_>) -> Result<(), Fault>;
}

/// What a platform allows.
pub(crate) struct Manner {
    /// Between any two of the bot's requests.
    pub(crate) between_requests: Duration,
    /// Between two messages or edits in one chat.
    pub(crate) in_direct_chat: Duration,
    pub(crate) in_group: Duration,
    /// Between two edits for live text, over all chats. Without it, answers are not streamed.
    pub(crate) between_drafts: Option<Duration>,
    /// How soon the typing indicator must be renewed.
    pub(crate) typing_lasts: Duration,
    pub(crate) max_upload_bytes: u64,
    pub(crate) has_buttons: bool,
    /// What its clients let a command begin with.
    pub(crate) command_mark: char,
}

impl Manner {
    pub(crate) fn in_chat(&self, chat: &Address) -> Duration {
        if chat.is_direct() { self.in_direct_chat } else { self.in_group }
    }

    pub(crate) fn command(&self, words: &str) -> String {
        format!("{}{words}", self.command_mark)
    }
}

/// Where a message came from, and so where its answer goes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) chat: String,
    pub(crate) thread: Option<String>,
    /// In a direct chat, the account at its other end.
    pub(crate) peer: Option<String>,
    /// The message that is being answered.
    pub(crate) answering: Option<String>,
    /// For a platform that has more than one.
    pub(crate) server: Option<String>,
}

impl Address {
    pub(crate) fn is_direct(&self) -> bool {
        self.peer.is_some()
    }
}

/// A person's message for the bot. An adapter passes on no bot's, and none from a group that does not address it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Incoming {
    /// The same on every delivery of it.
    pub(crate) key: String,
    pub(crate) from: Address,
    pub(crate) user_id: String,
    /// Given by a platform that keeps a backlog, so that an outage's messages do not count as one minute's.
    pub(crate) sent_at: Option<Timestamp>,
    pub(crate) content: Content,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Content {
    /// Without the mention of the bot. A pressed button comes as its command.
    Text {
        text: String,
        files: Vec<FileRef>,
    },
    /// The person accepts a file that was offered.
    Consent {
        artifact: ArtifactId,
        upload: Value,
    },
    Encrypted,
    Unreadable,
}

impl Content {
    fn new(text: &str, files: Vec<FileRef>) -> Self {
        match text.trim() {
            "" if files.is_empty() => Self::Unreadable,
            text => Self::Text { text: text.into(), files },
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileRef {
    pub(crate) name: String,
    pub(crate) size: Option<u64>,
    /// What the adapter fetches it by.
    pub(crate) handle: String,
}

#[derive(Default)]
pub(crate) struct Received {
    pub(crate) messages: Vec<Incoming>,
    pub(crate) reply: ChatHookReply,
}

impl From<Option<Incoming>> for Received {
    fn from(message: Option<Incoming>) -> Self {
        Self { messages: Vec::from_iter(message), ..Self::default() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) prose: Prose,
    pub(crate) buttons: Vec<Button>,
}

impl From<Prose> for Message {
    fn from(prose: Prose) -> Self {
        Self { prose, buttons: Vec::new() }
    }
}

/// It carries no authority: pressing it is the same as typing its command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Button {
    pub(crate) label: String,
    pub(crate) command: String,
}

impl Button {
    /// Telegram's limit, which is the lowest.
    pub(crate) const MAX_COMMAND_BYTES: usize = 64;
}

pub(crate) struct Upload<'a> {
    pub(crate) file: &'a Artifact,
    pub(crate) content: Bytes,
    /// From [`Content::Consent`].
    pub(crate) consent: Option<&'a Value>,
}

impl Upload<'_> {
    fn is_picture(&self) -> bool {
        matches!(self.file.media_type.as_str(), "image/png" | "image/jpeg")
    }
}

/// Sorted by what the caller does next. Its words may hold a token until [`crate::bot::Bot::scrub`] has had them.
#[derive(Debug)]
pub(crate) enum Fault {
    Passing(String),
    /// `is_global` if the limit is the bot's, and not one chat's.
    Wait {
        pause: Duration,
        is_global: bool,
    },
    Lasting(String),
    Unauthorized(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passing(cause) | Self::Lasting(cause) | Self::Unauthorized(cause) => f.write_str(cause),
            Self::Wait { pause, .. } => write!(f, "the platform asks for a pause of {pause:?}"),
        }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        if problem.status >= 500 { Self::Passing(problem.detail) } else { Self::Lasting(problem.detail) }
    }
}

pub(crate) fn too_large() -> Fault {
    Fault::Lasting(format!("a file may have at most {} MB", MAX_DOWNLOAD_BYTES / 1_000_000))
}

/// A text or a number of a platform's JSON.
fn id_in(value: &Value) -> Option<String> {
    value.as_str().map(Into::into).or_else(|| value.as_i64().map(|number| number.to_string()))
}

fn required(value: &Value, what: &str) -> Result<String, Fault> {
    id_in(value).ok_or_else(|| Fault::Passing(format!("the platform's answer has no {what}")))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn json_of(body: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(body).map_err(|error| Fault::Lasting(format!("the body is not JSON: {error}")))
}

/// Leaves out the members that are null, which some platforms refuse.
fn compact(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    object
}
