//! Bringing a held call to the direct chat of each person whom it is put to, wherever its task came from.

use std::{convert::Infallible, time::Duration};

use futures::{FutureExt, StreamExt};
use schemas::{
    Code, PageRequest, Problem, Timestamp,
    access::Right,
    permissions::{Approval, ApprovalStatus, Approver, ListApprovals},
    subject,
    task::TaskStatus,
};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::{bot::Bot, courier::Post, platforms::Address, store::Link};

/// Notices can be lost, and an edit makes a new approval without one.
const LOOK_EVERY: Duration = Duration::from_secs(15);
/// Older approvals are read again this often, for whoever has been linked or promoted since.
const SWEEP_EVERY: Duration = Duration::from_secs(120);
const AT_MOST_EVERY: Duration = Duration::from_millis(500);
/// An approval can be stored a little after the time that it bears, or by a replica whose clock is behind.
const OVERLAP: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Notice {
    status: TaskStatus,
}

pub(crate) async fn keep_informed(bot: &Bot) -> Infallible {
    let all = || bot.common.bus.listen::<Notice>(subject::notice(bot.org(), "*"));
    let notices = bus::retry(Duration::MAX, all).await.into_iter();
    let parked = |(_, notice): &(String, Notice)| std::future::ready(notice.status.needs_person());
    let mut parked = futures::stream::iter(notices).flatten().filter(parked).chain(futures::stream::pending());
    let (mut since, mut next_sweep) = (Timestamp::default(), Timestamp::default());
    loop {
        if Timestamp::now() >= next_sweep {
            (since, next_sweep) = (Timestamp::default(), Timestamp::now() + SWEEP_EVERY);
        }
        let began = Timestamp::now();
        match inform(bot, since).await {
            Ok(()) => since = began - OVERLAP,
            Err(problem) => tracing::warn!(bot = %bot.name(), %problem, "approvers are not told yet"),
        }
        sleep(AT_MOST_EVERY).await;
        let _ = timeout(LOOK_EVERY, parked.next()).await;
        while parked.next().now_or_never().is_some() {}
    }
}

async fn inform(bot: &Bot, since: Timestamp) -> Result<(), Problem> {
    let mut people = bot.rows().direct_chats().await?;
    people.retain(|(link, _)| bot.honours(link));
    let mut page = PageRequest::default();
    while !people.is_empty() {
        let pending = ListApprovals { status: Some(ApprovalStatus::Pending), session_id: None, page };
        let listed = bot.look_up(&pending).await?;
        for approval in listed.items.iter().rev().filter(|approval| approval.created_at >= since) {
            for (link, chat) in people.iter().filter(|(link, _)| may_concern(approval, link)) {
                tell(bot, approval, link, chat).await?;
            }
        }
        if listed.next.is_none() || listed.items.last().is_some_and(|oldest| oldest.created_at < since) {
            break;
        }
        page = PageRequest { cursor: listed.next };
    }
    Ok(())
}

/// An admin may decide anyone's own call, and would not want to hear of each.
fn may_concern(Approval { routing, requester, approved_by, .. }: &Approval, Link { shown, .. }: &Link) -> bool {
    let is_routed = routing.to != Approver::Requester || routing.other_than_requester || routing.needed > 1;
    (is_routed || (shown.forwards_inbox && shown.person == *requester)) && !approved_by.contains(&shown.person)
}

async fn tell(bot: &Bot, approval: &Approval, link: &Link, chat: &Address) -> Result<(), Problem> {
    let caller = match bot.caller(link, chat).await {
        Err(disabled) if disabled.code == Code::Forbidden => return Ok(()),
        caller => caller?,
    };
    let post = Post { to: chat, link: Some(&link.shown.id) };
    let is_eligible = caller.may(Right::Approve) && approval.routing.admits(&caller, &approval.requester);
    if !is_eligible || bot.rows().has(&post.id(approval.id.as_str())).await? {
        return Ok(());
    }
    let card = match bot.approval_card(approval, chat).await {
        Ok(Some(card)) => card,
        // Its task's row is behind, and the next round comes back to it.
        Ok(None) => return Ok(()),
        Err(unlisted) if unlisted.code == Code::NotFound => return Ok(()),
        Err(problem) => return Err(problem),
    };
    let mut change = bot.change().await?;
    post.say(&mut change, approval.id.as_str(), card).await?;
    bot.commit(change).await
}
