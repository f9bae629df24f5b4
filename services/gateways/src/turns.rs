//! Following a task whose answer is owed to a chat. A session's turns are followed one at a time, as they run.

mod answers;
mod draft;

use std::{sync::Arc, time::Duration};

pub(crate) use answers::{offer_of, withholding_of};
use futures::{Stream, StreamExt};
use schemas::{
    Code, LinkId, PageRequest, Problem, TaskId, Timestamp,
    delegation::TaskRef,
    event::Delta,
    permissions::{ApprovalStatus, ListApprovals},
    policy::Setting,
    questions::{ListQuestions, QuestionStatus},
    session::GetTask,
    subject,
    task::{Task, TaskStatus},
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::time::{Instant, sleep_until};

use self::draft::Draft;
use crate::{
    bot::Bot,
    courier::Post,
    platforms::{Address, Message},
    prose::Prose,
    store::{Change, Entry, Item, ItemId},
};

/// Notices can be lost, so a task is also read this often.
const WHILE_RUNNING: Duration = Duration::from_secs(2);
const WHILE_PARKED: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(250);
/// An accepted task is listed within seconds. One that never is was lost with its store.
const UNLISTED_FOR: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub(crate) struct Turn {
    task_id: TaskId,
    to: Address,
    link: Option<LinkId>,
    created_at: Timestamp,
    /// Rises with each card, so that what follows one is not written into a message above it.
    round: u32,
    /// Its requester has asked for its answer in spite of a ceiling.
    is_released: bool,
}

impl Item for Turn {
    const QUEUE: &str = "turns";
}

impl Turn {
    pub(crate) fn new(Post { to, link }: Post, task: &Task) -> Self {
        let (task_id, to, link) = (task.id.clone(), to.clone(), link.cloned());
        Self { task_id, to, link, created_at: Timestamp::now(), round: 0, is_released: false }
    }

    pub(crate) fn released(post: Post, task: &Task) -> Self {
        Self { round: u32::MAX, is_released: true, ..Self::new(post, task) }
    }

    pub(crate) async fn begin(self, change: &mut Change<'_>, task: &Task) -> Result<(), Problem> {
        // A released answer has ended, and need not wait behind the session's later work.
        let lane = if self.is_released { task.id.to_string() } else { task.session_id.to_string() };
        let entry =
            Entry { id: ItemId::of(&["turn", &self.message()]), lane, link: self.link.clone(), at: self.created_at };
        change.add(&entry, &self).await.map(drop)
    }

    fn post(&self) -> Post<'_> {
        Post { to: &self.to, link: self.link.as_ref() }
    }

    /// Names the message that its text is streamed into.
    fn message(&self) -> String {
        format!("answer:{}:{}", self.task_id, self.round)
    }
}

struct Follower {
    bot: Arc<Bot>,
    id: ItemId,
    turn: Turn,
    setting: Setting,
    draft: Draft,
    /// When the typing indicator is next renewed, while it shows.
    typing: Option<Instant>,
    /// The task as it was when all that it waited for had been put to the chat.
    presented: Option<Task>,
}

pub(crate) async fn follow(bot: Arc<Bot>, id: ItemId) -> Result<(), Problem> {
    let Some(turn) = bot.rows().item::<Turn>(&id).await? else { return Ok(()) };
    let mut notices = bot.common.bus.listen::<IgnoredAny>(subject::notice(bot.org(), &turn.task_id)).await?;
    let (task, setting) = match bot.task_in_setting(&turn.task_id).await {
        Err(lost) if lost.code == Code::NotFound && Timestamp::now().since(turn.created_at) > UNLISTED_FOR => {
            return close(&bot, &id).await;
        }
        found => found?,
    };
    let mut follower = Follower { bot, id, turn, setting, draft: Draft::default(), typing: None, presented: None };
    let followed = follower.run(task, &mut notices).await;
    follower.set_typing(false);
    followed
}

async fn close(bot: &Bot, id: &ItemId) -> Result<(), Problem> {
    let mut change = bot.change().await?;
    change.settle(id).await?;
    bot.commit(change).await
}

impl Follower {
    async fn run(&mut self, mut task: Task, notices: &mut (impl Stream + Unpin)) -> Result<(), Problem> {
        let (bot, session) = (self.bot.clone(), task.session_id.clone());
        let mut deltas = bot.common.bus.listen::<Delta>(subject::session_delta(&session)).await?;
        bot.common.bus.announce(subject::RECAP, &session).await;
        // A task that has moved to another session is followed afresh, and so is one whose bot was paused.
        while task.session_id == session && bot.rows().item::<Turn>(&self.id).await?.is_some() {
            if !self.is_still_welcome().await? {
                return close(&bot, &self.id).await;
            }
            if task.status.has_ended() {
                return self.answer(task).await;
            }
            let is_presented = self.present_needs(&task).await?;
            let is_parked = task.status.needs_person();
            let may_stream = bot.platform.manner().between_drafts.is_some() && !bot.has_ceiling(&self.setting).await?;
            let until = Instant::now() + if is_parked && is_presented { WHILE_PARKED } else { WHILE_RUNNING };
            let mut tick = Instant::now();
            loop {
                tokio::select! {
                    Some(_) = notices.next() => break,
                    () = sleep_until(until) => break,
                    Some((_, delta)) = deltas.next() => {
                        if delta.task_id == task.id && self.draft.take(delta) && is_parked {
                            break;
                        }
                    }
                    () = sleep_until(tick), if !is_parked => {
                        self.set_typing(true);
                        if may_stream {
                            self.stream(&task).await?;
                        }
                        tick = Instant::now() + TICK;
                    }
                }
            }
            task = bot.look_up(&GetTask { id: task.id }).await?;
        }
        Ok(())
    }

    /// Nothing more goes to someone whose link has lapsed, or who has been disabled since they asked.
    async fn is_still_welcome(&self) -> Result<bool, Problem> {
        let Some(id) = &self.turn.link else { return Ok(false) };
        let Some(link) = self.bot.rows().link(id).await?.filter(|link| self.bot.honours(link)) else {
            return Ok(false);
        };
        match self.bot.caller(&link, &self.turn.to).await {
            Err(problem) if problem.code == Code::Forbidden => Ok(false),
            caller => caller.map(|_| true),
        }
    }

    async fn stream(&mut self, task: &Task) -> Result<(), Problem> {
        if self.draft.wants_recap() {
            self.bot.common.bus.announce(subject::RECAP, &task.session_id).await;
        }
        if !self.draft.is_due(self.bot.platform.manner().in_chat(&self.turn.to)) || !self.bot.drafts.try_take() {
            return Ok(());
        }
        let Some(message) = self.draft.show(&self.bot, " …") else { return Ok(()) };
        let mut change = self.bot.change().await?;
        self.turn.post().revise(&mut change, &self.turn.message(), message, false).await?;
        self.bot.commit(change).await
    }

    /// Returns whether all that the task waits for has been put to the chat.
    async fn present_needs(&mut self, task: &Task) -> Result<bool, Problem> {
        if task.waiting_on.is_empty() || self.presented.as_ref() == Some(task) {
            return Ok(true);
        }
        let cards = self.cards(task).await?;
        let (bot, is_whole) = (self.bot.clone(), cards.iter().all(|(_, card)| card.is_some()));
        let mut new = Vec::new();
        for (about, card) in cards {
            if let Some(card) = card
                && !bot.rows().has(&self.turn.post().id(&about)).await?
            {
                new.push((about, card));
            }
        }
        let mut change = bot.change().await?;
        if let Some(message) = self.draft.close(&bot) {
            self.turn.post().revise(&mut change, &self.turn.message(), message, false).await?;
        }
        for (about, card) in new {
            self.turn.post().say(&mut change, &about, card).await?;
        }
        self.turn.round += 1;
        change.rewrite(&self.id, &self.turn).await?;
        bot.commit(change).await?;
        self.presented = is_whole.then(|| task.clone());
        if task.status.needs_person() {
            self.set_typing(false);
        }
        Ok(is_whole)
    }

    /// Each by what it is about.
    async fn cards(&self, task: &Task) -> Result<Vec<(String, Option<Vec<Message>>)>, Problem> {
        let (bot, session_id, mut cards) = (&self.bot, Some(task.session_id.clone()), Vec::new());
        let is_ours = |own: &TaskId, root: &Option<TaskRef>| *root.as_ref().map_or(own, |it| &it.task_id) == task.id;
        let (status, mut page) = (Some(ApprovalStatus::Pending), PageRequest::default());
        loop {
            let held = bot.look_up(&ListApprovals { status, session_id: session_id.clone(), page }).await?;
            for approval in held.items.iter().filter(|it| is_ours(&it.task_id, &it.root)) {
                cards.insert(0, (approval.id.to_string(), bot.approval_card(approval, &self.turn.to).await?));
            }
            page = PageRequest { cursor: held.next };
            if page.cursor.is_none() {
                break;
            }
        }
        let asked = bot.look_up(&ListQuestions { status: Some(QuestionStatus::Pending), session_id, page }).await?;
        for question in asked.items.iter().rev().filter(|it| is_ours(&it.task_id, &it.root)) {
            cards.push((question.id.to_string(), bot.question_card(question, &self.turn.to).await?));
        }
        if task.status == TaskStatus::NeedsReview {
            let (page, cause) = match task.error {
                Some(_) => (
                    "system/dead-letters",
                    "Chancery was restored from a copy, and someone must say whether this goes on.",
                ),
                None => ("approvals", "A crash has left it unknown whether a call took effect, and someone must say."),
            };
            let words = format!("{cause} {}", bot.directions_to(page, &self.turn.to));
            let about = format!("review:{:?}", task.waiting_on.iter().map(|call| call.as_str()).collect::<Vec<_>>());
            cards.push((about, Some(bot.pieces(&Prose::new().text(words), Vec::new()))));
        }
        Ok(cards)
    }

    /// It is a courtesy, so it never waits and its failure is ignored.
    fn set_typing(&mut self, is_on: bool) {
        let is_due = if is_on { self.typing.is_none_or(|next| next <= Instant::now()) } else { self.typing.is_some() };
        if is_due && (!is_on || self.bot.requests.try_take()) {
            self.typing = is_on.then(|| Instant::now() + self.bot.platform.manner().typing_lasts);
            let (bot, to) = (self.bot.clone(), self.turn.to.clone());
            tokio::spawn(async move { bot.platform.show_typing(&to, is_on).await });
        }
    }
}
