//! The outbox. A chat's parcels leave in order, and a parcel never changes, so every try of it has one key and one content.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use kit::metrics;
use schemas::{
    Digest, LinkId, MessageId, Problem, Timestamp,
    artifact::{Artifact, ReadArtifact},
    catalogue::metrics::CHAT_MESSAGES,
    dlp::{DlpAction, DlpStage},
    policy::Setting,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    bot::Bot,
    platforms::{Address, Button, Fault, Message, Upload},
    prose::Prose,
    store::{Change, Entry, Item, ItemId},
};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// At the longest pause, about a day.
const MAX_FAILURES: u32 = 1440;
/// Stands for a message's id once a file itself has gone or been offered, and not a note about it.
pub(crate) const UPLOADED: &str = "uploaded";
/// A file is given up sooner, since the chat's answers wait behind it.
const MAX_FILE_FAILURES: u32 = 4;
const WHILE_UNAUTHORIZED: Duration = Duration::from_secs(30);
/// How long a waiting parcel sleeps before it looks whether it is still wanted.
const NAP: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    to: Address,
    load: Load,
    failures: u32,
    not_before: Timestamp,
}

impl Item for Parcel {
    const QUEUE: &str = "outbox";
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Load {
    Post {
        message: Message,
    },
    Edit {
        /// The parcel that posted the message.
        post: ItemId,
        message: Message,
        /// If the message cannot be edited, this is posted in its place.
        must_arrive: bool,
    },
    File {
        artifact: Artifact,
        /// Its task's, for DLP.
        setting: Setting,
        consent: Option<Value>,
    },
}

/// Where parcels go, and through whose link.
#[derive(Clone, Copy)]
pub(crate) struct Post<'a> {
    pub(crate) to: &'a Address,
    pub(crate) link: Option<&'a LinkId>,
}

impl Post<'_> {
    /// The id under which something is said in this chat, at most once.
    pub(crate) fn id(self, about: &str) -> ItemId {
        ItemId::of(&["parcel", &self.to.chat, about])
    }

    /// Returns false if it has been said already. Buttons go on the last piece.
    pub(crate) async fn say(self, change: &mut Change<'_>, about: &str, pieces: Vec<Message>) -> Result<bool, Problem> {
        let (last, mut is_new) = (pieces.len().saturating_sub(1), false);
        for (place, message) in pieces.into_iter().enumerate() {
            // The last has the plain id, so once that is delivered, all of them are.
            let id = if place == last { self.id(about) } else { self.id(&format!("{about}#{place}")) };
            is_new = self.put(change, id, Load::Post { message }).await?;
        }
        Ok(is_new)
    }

    /// Posts a message or, if it is posted already, edits it. An edit takes the place of any that has not left.
    pub(crate) async fn revise(
        self,
        change: &mut Change<'_>,
        about: &str,
        message: Message,
        must_arrive: bool,
    ) -> Result<(), Problem> {
        let post = self.id(about);
        if self.put(change, post.clone(), Load::Post { message: message.clone() }).await? {
            return Ok(());
        }
        let id = ItemId::of(&[MessageId::generate().as_str()]);
        self.put(change, id.clone(), Load::Edit { post: post.clone(), message, must_arrive }).await?;
        change.supersede(&post, &id).await
    }

    pub(crate) async fn enclose(
        self,
        change: &mut Change<'_>,
        about: &str,
        artifact: Artifact,
        setting: Setting,
        consent: Option<Value>,
    ) -> Result<(), Problem> {
        self.put(change, self.id(about), Load::File { artifact, setting, consent }).await.map(drop)
    }

    async fn put(self, change: &mut Change<'_>, id: ItemId, load: Load) -> Result<bool, Problem> {
        let entry = Entry { id, lane: self.to.chat.clone(), link: self.link.cloned(), at: Timestamp::now() };
        change.add(&entry, &Parcel { to: self.to.clone(), load, failures: 0, not_before: entry.at }).await
    }
}

impl Bot {
    /// Cut as the platform counts.
    pub(crate) fn pieces(&self, prose: &Prose, buttons: Vec<Button>) -> Vec<Message> {
        let mut pieces: Vec<_> = prose.split(|piece| self.platform.fits(piece)).map(Message::from).collect();
        if let Some(last) = pieces.last_mut() {
            last.buttons = buttons;
        }
        pieces
    }
}

pub(crate) async fn deliver(bot: Arc<Bot>, id: ItemId) -> Result<(), Problem> {
    let Some(mut parcel) = bot.rows().item::<Parcel>(&id).await? else { return Ok(()) };
    let wait = parcel.not_before.since(Timestamp::now());
    if !wait.is_zero() {
        sleep(wait.min(NAP)).await;
        return Ok(());
    }
    bot.requests.take().await;
    let sending = bot.sending.read().await;
    // The wait may have been long.
    if !bot.is_held() || bot.rows().item::<Parcel>(&id).await?.is_none() {
        return Ok(());
    }
    let (seq, sent) = (bot.rows().position().await?, send(&bot, &id, &parcel).await);
    let pause = sent.as_ref().err().and_then(|fault| pause_after(&bot, fault, &mut parcel.failures));
    parcel.not_before = Timestamp::now() + pause.unwrap_or_default();
    let record = || async {
        // Unfenced: what was sent is worth knowing, whoever holds the bot by now.
        let mut change = bot.rows().change(None).await?;
        match (&sent, pause) {
            (Ok(message), _) => change.mark_sent(&id, message, seq).await?,
            (Err(_), Some(_)) => change.rewrite(&id, &parcel).await?,
            (Err(_), None) => change.mark_undelivered(&id, &parcel.to).await?,
        }
        bot.commit(change).await
    };
    // An outage of the store must not have a message sent twice.
    bus::retry(Duration::MAX, record).await?;
    let outcome = match (&sent, pause) {
        (Ok(_), _) => "sent",
        (Err(_), Some(_)) => "retried",
        (Err(_), None) => "undelivered",
    };
    metrics::count(CHAT_MESSAGES, [outcome]);
    if let Err(fault) = sent {
        tracing::warn!(bot = %bot.name(), outcome, cause = bot.scrub(fault), "the platform did not take a message");
    }
    // A clean stop waits for this too, or the next holder could follow too soon. After a crash, the lease outlasts it.
    sleep(bot.platform.manner().in_chat(&parcel.to)).await;
    drop(sending);
    Ok(())
}

/// Returns the platform's id for the message.
async fn send(bot: &Bot, id: &ItemId, Parcel { to, load, failures, .. }: &Parcel) -> Result<String, Fault> {
    // Another bot, with the same account, may have a parcel with this id.
    let key = &ItemId::of(&[&bot.key, id.as_str()]).short();
    match load {
        Load::Post { message } => bot.platform.post(to, key, message).await,
        Load::Edit { post, message, must_arrive } => {
            let edited = match bot.rows().sent(post).await? {
                Some(sent) if !sent.is_empty() => bot.platform.edit(to, key, &sent, message).await.map(|()| sent),
                _ => Err(Fault::Lasting("the platform gave no id for the message".into())),
            };
            match edited {
                Err(Fault::Lasting(_)) if *must_arrive => bot.platform.post(to, &format!("{key}n"), message).await,
                Err(Fault::Lasting(_)) => Ok(String::new()),
                edited => edited,
            }
        }
        Load::File { artifact, setting, consent } => {
            match upload(bot, to, key, artifact, setting, consent.as_ref()).await {
                Err(Fault::Passing(cause)) if *failures < MAX_FILE_FAILURES => Err(Fault::Passing(cause)),
                Err(Fault::Lasting(cause) | Fault::Passing(cause)) => {
                    let why = format!(" cannot be sent here ({}). It is the artifact ", bot.scrub(cause));
                    let note = Prose::new().code(&artifact.name).text(why).code(artifact.id.as_str()).text(".");
                    bot.platform.post(to, &format!("{key}n"), &note.into()).await
                }
                uploaded => uploaded.map(|()| UPLOADED.into()),
            }
        }
    }
}

async fn upload(
    bot: &Bot,
    to: &Address,
    key: &str,
    file: &Artifact,
    setting: &Setting,
    consent: Option<&Value>,
) -> Result<(), Fault> {
    let limit = bot.platform.manner().max_upload_bytes;
    if file.size > limit {
        return Err(Fault::Lasting(format!("the platform takes files of up to {} MB", limit / 1_000_000)));
    }
    let (_room, mut content, mut cursor) = (bot.files.acquire().await, Vec::new(), 0);
    while (content.len() as u64) < file.size {
        let piece = bot.look_up(&ReadArtifact { id: file.id.clone(), cursor }).await?;
        content.extend_from_slice(&piece.content);
        cursor = piece.next;
    }
    if Digest::of(&content) != file.digest {
        return Err(Fault::Lasting("its content does not match its digest".into()));
    }
    // A file cannot be redacted as a text can, so whatever DLP would change keeps it back.
    let guard = bot.common.guards.of(bot.org()).await?;
    let scanners = [DlpStage::Result, DlpStage::Answer].map(|stage| guard.scanner(setting, stage));
    let content = Bytes::from(content);
    let read = content.clone();
    let scan = move || {
        let mut active = scanners.iter().filter(|scanner| !scanner.is_empty());
        active.any(|scanner| {
            scanner.clean(&mut String::from_utf8_lossy(&read).into()).0.iter().any(|hit| hit.action > DlpAction::Flag)
        })
    };
    if tokio::task::spawn_blocking(scan).await.map_err(Problem::internal)? {
        return Err(Fault::Lasting("it holds what policy keeps in".into()));
    }
    bot.platform.upload(to, key, Upload { file, content, consent }).await
}

/// There is none once the parcel is given up.
fn pause_after(bot: &Bot, fault: &Fault, failures: &mut u32) -> Option<Duration> {
    match fault {
        Fault::Wait { pause, is_global } => {
            if *is_global {
                bot.requests.hold(*pause);
            }
            Some(*pause)
        }
        // The parcel is not to blame, and keeps for a new token.
        Fault::Unauthorized(_) => {
            bot.doubt.notify_one();
            Some(WHILE_UNAUTHORIZED)
        }
        Fault::Passing(_) => {
            let pause = Duration::from_secs(1 << (*failures).min(10)).min(LONGEST_PAUSE);
            *failures += 1;
            (*failures < MAX_FAILURES).then_some(pause)
        }
        Fault::Lasting(_) => None,
    }
}
