//! Who is who: codes, guesses, links, the chats in which a linked account has spoken, and each chat's session.

use std::collections::BTreeSet;

use kit::{
    params, sql,
    sql::{Json, Row, Statement},
};
use schemas::{
    ActorId, Audience, Digest, LinkId, OrgId, Page, PageRequest, Problem, SessionId, Timestamp, access::KeyScope,
    gateways::ChatLink, page::PAGE_SIZE,
};
use serde::{Deserialize, Serialize};

use super::{Change, ItemId, Rows, View};
use crate::{links::CODE_LIFETIME, platforms::Address};

pub(super) const TABLES: &str = "
CREATE TABLE codes (
    org TEXT NOT NULL, person TEXT NOT NULL, digest TEXT NOT NULL UNIQUE, expires_at BIGINT NOT NULL,
    record TEXT NOT NULL, PRIMARY KEY (org, person));
CREATE TABLE guesses (bot TEXT NOT NULL, link TEXT NOT NULL, at BIGINT NOT NULL);
CREATE INDEX guesses_by_bot ON guesses (bot, at);
CREATE TABLE links (
    id TEXT PRIMARY KEY, bot TEXT NOT NULL, org TEXT NOT NULL, audience TEXT NOT NULL, created_at BIGINT NOT NULL,
    record TEXT NOT NULL);
CREATE INDEX links_by_person ON links (org, audience);
CREATE TABLE places (
    link TEXT NOT NULL, chat TEXT NOT NULL, address TEXT NOT NULL, PRIMARY KEY (link, chat));
CREATE TABLE conversations (bot TEXT NOT NULL, id TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (bot, id));";

/// Stands for a link's latest direct chat, where a group has its digest.
const DIRECT: &str = "direct";

#[derive(Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) shown: ChatLink,
    pub(crate) scopes: BTreeSet<KeyScope>,
    pub(crate) forwards_since: Option<Timestamp>,
}

/// What a code gives.
#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) person: ActorId,
    pub(crate) scopes: BTreeSet<KeyScope>,
    pub(crate) key_expires_at: Option<Timestamp>,
}

/// Wrong codes that a bot has lately been sent.
pub(crate) struct Guesses {
    /// By one account.
    pub(crate) own: u64,
    pub(crate) all: u64,
}

/// A direct chat, a group or a thread.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub(crate) session_id: Option<SessionId>,
    /// Without one, the bot's.
    pub(crate) agent: Option<String>,
}

impl View<'_> {
    pub(crate) async fn offer(self, code: &str, offer: &Offer, expires_at: Timestamp) -> Result<(), Problem> {
        let upsert = "INSERT INTO codes VALUES ($1, $2, $3, $4, $5) ON CONFLICT (org, person) DO UPDATE
                      SET digest = excluded.digest, expires_at = excluded.expires_at, record = excluded.record";
        let org = &self.viewer.org;
        self.database
            .execute(sql!(upsert, org, &offer.person, &digest_of(org, code), expires_at, Json(offer)))
            .await
            .map(drop)
    }

    fn select_links(self) -> Statement {
        sql!("SELECT * FROM links WHERE org = $1", &self.viewer.org).visible(self.viewer, &["audience"])
    }

    pub(crate) async fn links(self, page: &PageRequest) -> Result<Page<ChatLink>, Problem> {
        let (at, id) = page.before()?;
        let rest = "AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?";
        let rows = self.database.fetch_all(self.select_links().and(rest, params![at, id, PAGE_SIZE + 1])).await?;
        let links = rows.iter().map(|row| Ok(row.json::<Link>("record")?.shown)).collect::<Result<_, Problem>>()?;
        Ok(Page::newest_first(links, |link: &ChatLink| (link.created_at, link.id.as_str())))
    }

    pub(crate) async fn link(self, id: &LinkId) -> Result<Option<(String, Link)>, Problem> {
        let row = self.database.fetch_optional(self.select_links().and("AND id = ?", params![id])).await?;
        row.as_ref().map(with_bot).transpose()
    }

    pub(crate) async fn links_of(self, person: &ActorId) -> Result<Vec<(String, Link)>, Problem> {
        let select = self.select_links().and("AND audience = ?", params![&Audience::private(person)]);
        self.database.fetch_all(select).await?.iter().map(with_bot).collect()
    }
}

impl Rows<'_> {
    pub(crate) async fn link(self, id: &LinkId) -> Result<Option<Link>, Problem> {
        self.database.fetch_optional(select_link(self.bot, id)).await?.map(|row| row.json("record")).transpose()
    }

    pub(crate) async fn direct_chats(self) -> Result<Vec<(Link, Address)>, Problem> {
        self.places(None, Vec::new()).await
    }

    /// Their direct chats or, with its id, a group. The latest link comes first.
    pub(crate) async fn places_of(
        self,
        person: &ActorId,
        group: Option<&str>,
    ) -> Result<Vec<(Link, Address)>, Problem> {
        self.places(group, vec![Audience::private(person)]).await
    }

    async fn places(self, group: Option<&str>, only: Vec<Audience>) -> Result<Vec<(Link, Address)>, Problem> {
        let select = "SELECT l.record, p.address FROM links l JOIN places p ON p.link = l.id
                      WHERE l.org = $1 AND l.bot = $2 AND p.chat = $3";
        let select = sql!(select, self.org, self.bot, chat_key(group));
        let select = if only.is_empty() { select } else { select.among("AND l.audience", &only) };
        let rows = self.database.fetch_all(select.and("ORDER BY l.created_at DESC", Vec::new())).await?;
        rows.iter().map(|row| Ok((row.json("record")?, row.json("address")?))).collect()
    }

    pub(crate) async fn conversation(self, id: &ItemId) -> Result<Conversation, Problem> {
        let select = sql!("SELECT record FROM conversations WHERE bot = $1 AND id = $2", self.bot, id.as_str());
        self.database
            .fetch_optional(select)
            .await?
            .map_or_else(|| Ok(Conversation::default()), |row| row.json("record"))
    }
}

impl Change<'_> {
    pub(crate) async fn guesses(&mut self, link: &LinkId) -> Result<Guesses, Problem> {
        let since = Timestamp::now() - CODE_LIFETIME;
        self.tx.execute(sql!("DELETE FROM guesses WHERE bot = $1 AND at < $2", self.bot, since)).await?;
        let rows = self.tx.fetch_all(sql!("SELECT link FROM guesses WHERE bot = $1", self.bot)).await?;
        let own = rows.iter().filter(|row| row.text("link").is_ok_and(|other| other == link.as_str())).count();
        Ok(Guesses { own: own as u64, all: rows.len() as u64 })
    }

    pub(crate) async fn add_guess(&mut self, link: &LinkId) -> Result<(), Problem> {
        self.tx
            .execute(sql!("INSERT INTO guesses VALUES ($1, $2, $3)", self.bot, link, Timestamp::now()))
            .await
            .map(drop)
    }

    /// One statement, so that two bots cannot both spend it.
    pub(crate) async fn spend_code(&mut self, code: &str) -> Result<Option<Offer>, Problem> {
        let delete = "DELETE FROM codes WHERE digest = $1 AND expires_at > $2 RETURNING record";
        let row = self.tx.fetch_optional(sql!(delete, &digest_of(self.org, code), Timestamp::now())).await?;
        row.map(|row| row.json("record")).transpose()
    }

    pub(crate) async fn link(&mut self, id: &LinkId) -> Result<Option<Link>, Problem> {
        self.tx.fetch_optional(select_link(self.bot, id)).await?.map(|row| row.json("record")).transpose()
    }

    /// What was owed to the account goes, unless it stays the same person's.
    pub(crate) async fn replace_link(&mut self, link: &Link) -> Result<(), Problem> {
        let ChatLink { id, person, created_at, .. } = &link.shown;
        if self.link(id).await?.is_some_and(|earlier| earlier.shown.person == *person) {
            return self.update_link(link).await;
        }
        self.remove_link(id).await?;
        let row = params![id, self.bot, self.org, &Audience::private(person), *created_at, Json(link)];
        self.tx.execute(sql!("INSERT INTO links VALUES").rows([row])).await.map(drop)
    }

    pub(crate) async fn update_link(&mut self, link: &Link) -> Result<(), Problem> {
        let update = "UPDATE links SET record = $1, created_at = $2 WHERE bot = $3 AND id = $4";
        self.tx.execute(sql!(update, Json(link), link.shown.created_at, self.bot, &link.shown.id)).await.map(drop)
    }

    pub(crate) async fn remove_link(&mut self, id: &LinkId) -> Result<(), Problem> {
        let owed = "UPDATE items SET record = NULL WHERE bot = $1 AND link = $2 AND record IS NOT NULL";
        self.tx.execute(sql!(owed, self.bot, id)).await?;
        self.tx.execute(sql!("DELETE FROM places WHERE link = $1", id)).await?;
        self.tx.execute(sql!("DELETE FROM links WHERE bot = $1 AND id = $2", self.bot, id)).await.map(drop)
    }

    pub(crate) async fn note_place(&mut self, link: &LinkId, from: &Address) -> Result<(), Problem> {
        let (chat, group) = (Address { thread: None, answering: None, ..from.clone() }, !from.is_direct());
        let upsert = "INSERT INTO places VALUES ($1, $2, $3)
                      ON CONFLICT (link, chat) DO UPDATE SET address = excluded.address";
        self.tx.execute(sql!(upsert, link, chat_key(group.then_some(&chat.chat)), Json(&chat))).await.map(drop)
    }

    pub(crate) async fn save_conversation(&mut self, id: &ItemId, conversation: &Conversation) -> Result<(), Problem> {
        let upsert = "INSERT INTO conversations VALUES ($1, $2, $3)
                      ON CONFLICT (bot, id) DO UPDATE SET record = excluded.record";
        self.tx.execute(sql!(upsert, self.bot, id.as_str(), Json(conversation))).await.map(drop)
    }
}

fn digest_of(org: &OrgId, code: &str) -> Digest {
    Digest::of_json(&(org, code))
}

pub(super) fn chat_key(group: Option<&str>) -> String {
    group.map_or_else(|| DIRECT.into(), |id| Digest::of(id).to_string())
}

fn select_link(bot: &str, id: &LinkId) -> Statement {
    sql!("SELECT record FROM links WHERE bot = $1 AND id = $2", bot, id)
}

fn with_bot(row: &Row) -> Result<(String, Link), Problem> {
    Ok((row.text("bot")?, row.json("record")?))
}
