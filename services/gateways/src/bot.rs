//! One bot: its settings, its adapter, and its way to the store and the other services.

use std::sync::{Arc, Mutex, PoisonError};

use kit::config::ChatGateway;
use schemas::{
    ActorId, Audience, BotName, Context, Endpoint, OrgId, Problem, Timestamp,
    access::{Access, KeyScope},
    agents,
    task::DEFAULT_AGENT,
    text,
};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    sync::{Notify, RwLock, Semaphore, watch},
    time::Instant,
};

use crate::{
    Common, PATIENCE,
    pace::Pace,
    platforms::{Adapter, Address, Platform},
    store::{Change, Link, Rows},
};

/// How many files one bot has in memory at once.
const FILES_AT_ONCE: usize = 4;

pub(crate) struct Bot {
    pub(crate) common: Arc<Common>,
    pub(crate) settings: ChatGateway,
    pub(crate) platform: Box<dyn Platform>,
    secrets: Vec<SecretString>,
    /// Names its rows. A name that is given to another organisation or platform starts afresh.
    pub(crate) key: String,
    /// Touched when its queues may have changed.
    pub(crate) changed: watch::Sender<()>,
    /// Asks the connection to try the token again.
    pub(crate) doubt: Notify,
    pub(crate) lease_ends: Mutex<Instant>,
    /// Read by each send until its outcome is stored and its chat may have another, so that a clean stop can wait for those.
    pub(crate) sending: RwLock<()>,
    pub(crate) requests: Pace,
    pub(crate) drafts: Pace,
    pub(crate) files: Semaphore,
}

impl Bot {
    pub(crate) fn new(common: Arc<Common>, settings: ChatGateway, Adapter { platform, secrets }: Adapter) -> Self {
        Self {
            key: format!("{}/{}/{}", settings.org, settings.platform, settings.name()),
            changed: watch::Sender::new(()),
            doubt: Notify::new(),
            lease_ends: Mutex::new(Instant::now()),
            sending: RwLock::new(()),
            requests: Pace::new(platform.manner().between_requests),
            drafts: Pace::new(platform.manner().between_drafts.unwrap_or_default()),
            files: Semaphore::new(FILES_AT_ONCE),
            common,
            settings,
            platform,
            secrets,
        }
    }

    pub(crate) fn name(&self) -> &BotName {
        self.settings.name()
    }

    pub(crate) fn org(&self) -> &OrgId {
        &self.settings.org
    }

    pub(crate) fn default_agent(&self) -> String {
        agents::handle(self.settings.agent.as_deref().unwrap_or(DEFAULT_AGENT))
    }

    pub(crate) fn rows(&self) -> Rows<'_> {
        self.common.store.of_bot(self.org(), &self.key)
    }

    /// Fails if another replica has taken the bot over.
    pub(crate) async fn change(&self) -> Result<Change<'_>, Problem> {
        self.rows().change(Some(self.common.bus.instance())).await
    }

    /// Commits, and tells whichever replica holds the bot.
    pub(crate) async fn commit(&self, change: Change<'_>) -> Result<(), Problem> {
        if change.commit().await?.has_notes {
            self.common.outbox.flush();
        }
        self.wake();
        if !self.is_held() {
            self.common.bus.announce(schemas::subject::BOT_CHANGED, self.name()).await;
        }
        Ok(())
    }

    pub(crate) fn wake(&self) {
        self.changed.send_replace(());
    }

    pub(crate) fn is_held(&self) -> bool {
        Instant::now() < *self.lease_ends.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn ask<E: Endpoint>(&self, context: &Context, request: &E) -> Result<E::Reply, Problem> {
        self.common.bus.call(context, request, PATIENCE).await
    }

    /// For what the bot reads on its own account, about work that it has already been given.
    pub(crate) async fn look_up<E: Endpoint>(&self, request: &E) -> Result<E::Reply, Problem> {
        self.ask(&Context::system(self.org().clone()), request).await
    }

    /// A link lapses when the key that made it expires, or when its id leaves `allow`.
    pub(crate) fn honours(&self, Link { shown, .. }: &Link) -> bool {
        shown.expires_at.is_none_or(|end| Timestamp::now() < end)
            && (shown.is_paired || self.settings.allow.contains(&shown.user_id))
    }

    /// The rights that a linked person has now, in one chat. Fails with `forbidden` if they are disabled.
    pub(crate) async fn caller(&self, link: &Link, place: &Address) -> Result<Context, Problem> {
        let person = Context::new(self.org().clone(), link.shown.person.clone());
        let held = self.common.clearances.with_groups(&person).await?.access.clone();
        let scopes = link.scopes.iter().copied().filter(|scope| KeyScope::USUAL.contains(scope)).collect();
        let mut access = Access { scopes, ..held };
        access.groups.extend(Some(self.ring(&person.actor, place)).filter(Audience::is_room));
        Ok(person.with(access))
    }

    /// Who sees the sessions that begin there. A group's is not the speaker's own, which keeps their memories out of it.
    pub(crate) fn ring(&self, speaker: &ActorId, place: &Address) -> Audience {
        if place.is_direct() { Audience::private(speaker) } else { Audience::room(self.name(), &place.chat) }
    }

    /// The address of one of the dashboard's pages.
    pub(crate) fn page(&self, path: impl std::fmt::Display) -> String {
        format!("{}{path}", self.common.site)
    }

    /// On the dashboard, a group's sessions are only for those who oversee.
    pub(crate) fn directions_to(&self, path: impl std::fmt::Display, from: &Address) -> String {
        format!("{} can see it at {}", if from.is_direct() { "You" } else { "An admin" }, self.page(path))
    }

    /// A platform's or a library's words, fit for a log or a page. Either may repeat an address that has a token in it.
    pub(crate) fn scrub(&self, words: impl ToString) -> String {
        // The part after a colon is what is secret in Telegram's, and it stays the same however the colon is spelt.
        let secrets = self.secrets.iter().filter_map(|secret| secret.expose_secret().rsplit(':').next());
        let clean = secrets.fold(words.to_string(), |words, secret| words.replace(secret, "[masked]"));
        text::preview(&text::one_line(&clean), 300)
    }
}
