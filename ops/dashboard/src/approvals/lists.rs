//! The three tabs: what waits, the leave that stands, and the history.

use askama::Template;
use axum::response::Response;
use schemas::{
    Page, PageRequest, Problem,
    permissions::{Approval, Grant, ListApprovals, ListGrants, ListRules, Rule},
    receipts::Decision,
};

use super::{approval_card, cards, effect_card, question_card};
use crate::{
    frame::{Section, Waiting},
    input::Query,
    show,
    visitor::Visitor,
};

/// Each tab's name and path.
const TABS: [(&str, &str); 3] =
    [("Waiting", "approvals"), ("Grants and rules", "approvals/leave"), ("History", "approvals/history")];

#[derive(Template)]
#[template(path = "approvals/waiting.html")]
struct WaitingTab {
    waiting: Waiting,
}

impl WaitingTab {
    fn problems(&self) -> Vec<&Problem> {
        let Waiting { approvals, questions, effects } = &self.waiting;
        let mut problems: Vec<_> = [approvals.as_ref().err(), questions.as_ref().err(), effects.as_ref().err()]
            .into_iter()
            .flatten()
            .collect();
        problems.dedup();
        problems
    }

    /// Whether any list has a page after the one that is shown.
    fn has_more(&self) -> bool {
        fn goes_on<T>(page: &Result<Page<T>, Problem>) -> bool {
            page.as_ref().is_ok_and(|page| page.next.is_some())
        }
        goes_on(&self.waiting.approvals) || goes_on(&self.waiting.questions) || goes_on(&self.waiting.effects)
    }
}

/// What is new joins at the end, and what will expire first stands first.
fn oldest_first<T>(page: &Result<Page<T>, Problem>) -> Vec<&T> {
    page.iter().flat_map(|page| page.items.iter().rev()).collect()
}

pub(super) async fn waiting(visitor: Visitor) -> Response {
    let tab = async { Ok(WaitingTab { waiting: Waiting::read(&visitor).await }) };
    visitor.show(Section::APPROVALS, "Approvals", tab).await
}

#[derive(Template)]
#[template(path = "approvals/leave.html")]
struct LeaveTab {
    grants: Page<Grant>,
    rules: Vec<Rule>,
}

pub(super) async fn leave(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let tab = async {
        let grants = ListGrants { page };
        let (grants, rules) = tokio::try_join!(visitor.read(&grants), visitor.read(&ListRules {}))?;
        Ok(LeaveTab { grants, rules: rules.items })
    };
    visitor.show(Section::APPROVALS, "Grants and rules", tab).await
}

#[derive(Template)]
#[template(path = "approvals/history.html")]
struct HistoryTab {
    approvals: Page<Approval>,
}

pub(super) async fn history(visitor: Visitor, Query(page): Query<PageRequest>) -> Response {
    let tab =
        async { Ok(HistoryTab { approvals: visitor.read(&ListApprovals { page, ..Default::default() }).await? }) };
    visitor.show(Section::APPROVALS, "History of approvals", tab).await
}
