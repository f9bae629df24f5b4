//! Telling a schedule's creator, and reading what a person has been told.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    Context, NoticeId, Page, PageRequest, Problem, Timestamp,
    access::Right,
    budgets::ListBudgets,
    containment::{IncidentStatus, ListIncidents},
    inbox::{ListInbox, MarkRead, Marked, Notice, NoticeKind},
    permissions::{ApprovalStatus, ListApprovals},
    schedules::Recipient,
};

use crate::{
    Scheduler,
    deliveries::Parcel,
    plan::{Firing, Plan},
    store::Change,
};

/// A result goes where the schedule says. Anything else goes to the inbox too.
pub(crate) async fn tell(
    change: &mut Change,
    plan: &Plan,
    firing: Option<&Firing>,
    kind: NoticeKind,
    text: String,
) -> Result<(), Problem> {
    let (schedule, name, run) = (&plan.schedule, &plan.schedule.name, firing.map(|firing| &firing.run));
    let (title, page) = match kind {
        NoticeKind::Failure => (format!("Failed: {name}"), format!("/schedules/{}", schedule.id)),
        NoticeKind::Parked => (format!("Waiting for a person: {name}"), "/approvals".into()),
        _ => (name.clone(), format!("/schedules/{}", schedule.id)),
    };
    let notice = Notice {
        schedule_id: Some(schedule.id.clone()),
        run_id: run.map(|run| run.id.clone()),
        session_id: run.and_then(|run| run.session_id.clone()),
        ..notice(NoticeId::generate(), kind, title, text, page, Timestamp::now())
    };
    if kind != NoticeKind::Result || schedule.deliver.contains(&Recipient::Inbox {}) {
        change.add_notice(&schedule.creator, &notice).await?;
    }
    let setting = firing.map_or_else(|| plan.setting(), |firing| firing.setting.clone());
    let mut labels = schedule.exposure.labels.clone();
    labels.extend(run.into_iter().flat_map(|run| run.labels.iter().cloned()));
    for to in schedule.deliver.iter().filter(|to| **to != Recipient::Inbox {}) {
        change.add_parcel(&Parcel::new(notice.clone(), to.clone(), labels.clone(), setting.clone())).await?;
    }
    Ok(())
}

pub(crate) async fn list(scheduler: Arc<Scheduler>, request: Request<ListInbox>) -> Result<Page<Notice>, Problem> {
    let (context, ListInbox { only_unread, page }) = (&request.context, &request.body);
    let mut notices = scheduler.store.seen_by(context).notices(*only_unread, page).await?;
    if page.cursor.is_none() {
        let (approvals, budgets, incidents) =
            tokio::join!(scheduler.approvals(context), scheduler.budgets(context), scheduler.incidents(context));
        let unread = |kind: NoticeKind, problem: Problem| {
            let title = format!("Notices of the kind {kind} cannot be read now");
            vec![notice(NoticeId::derive(&[&title]), kind, title, problem.detail, "/system".into(), Timestamp::now())]
        };
        let kinds =
            [(NoticeKind::Approval, approvals), (NoticeKind::Budget, budgets), (NoticeKind::Incident, incidents)];
        let mut standing = kinds.map(|(kind, read)| read.unwrap_or_else(|problem| unread(kind, problem))).concat();
        standing.sort_by_key(|notice| Reverse(notice.created_at));
        notices.items.splice(..0, standing);
    }
    Ok(notices)
}

pub(crate) async fn mark_read(scheduler: Arc<Scheduler>, request: Request<MarkRead>) -> Result<Marked, Problem> {
    Ok(Marked { marked: scheduler.store.seen_by(&request.context).mark_read(request.body.id.as_ref()).await? })
}

/// What stands is read from its own service each time, so the inbox never shows what has been settled.
impl Scheduler {
    async fn approvals(&self, caller: &Context) -> Result<Vec<Notice>, Problem> {
        if !caller.may(Right::Approve) {
            return Ok(Vec::new());
        }
        let pending =
            ListApprovals { status: Some(ApprovalStatus::Pending), session_id: None, page: PageRequest::default() };
        let notices = self.bus.call(caller, &pending, Duration::ZERO).await?.items.into_iter().map(|it| {
            let (id, page) = (NoticeId::derive(&[it.id.as_str()]), format!("/approvals/{}", it.id));
            Notice {
                session_id: Some(it.session_id),
                ..notice(id, NoticeKind::Approval, it.summary, it.reason, page, it.created_at)
            }
        });
        Ok(notices.collect())
    }

    async fn budgets(&self, caller: &Context) -> Result<Vec<Notice>, Problem> {
        let mut notices = Vec::new();
        for budget in self.bus.call(caller, &ListBudgets {}, Duration::ZERO).await?.items {
            for standing in budget.standings.iter().filter(|standing| standing.warning) {
                let (id, title) = (
                    NoticeId::derive(&[budget.id.as_str(), &standing.subject]),
                    format!("The budget {} is running out", budget.id),
                );
                let text = format!("{} has spent {} of {}.", standing.subject, standing.spent, budget.terms.limit);
                notices.push(notice(id, NoticeKind::Budget, title, text, "/usage".into(), Timestamp::now()));
            }
        }
        Ok(notices)
    }

    async fn incidents(&self, caller: &Context) -> Result<Vec<Notice>, Problem> {
        if !caller.may(Right::Audit) {
            return Ok(Vec::new());
        }
        let open = ListIncidents { status: Some(IncidentStatus::Open), page: PageRequest::default() };
        let notices = self.bus.call(caller, &open, Duration::ZERO).await?.items.into_iter().map(|it| {
            let (title, text) = (
                format!("@{} has an open incident", it.agent),
                format!("Signal: {}. Containment: {}.", it.signal, it.containment),
            );
            notice(
                NoticeId::derive(&[it.id.as_str()]),
                NoticeKind::Incident,
                title,
                text,
                "/incidents".into(),
                it.created_at,
            )
        });
        Ok(notices.collect())
    }
}

fn notice(id: NoticeId, kind: NoticeKind, title: String, text: String, page: String, created_at: Timestamp) -> Notice {
    Notice {
        id,
        kind,
        title,
        text,
        page,
        schedule_id: None,
        run_id: None,
        session_id: None,
        is_read: false,
        created_at,
    }
}
