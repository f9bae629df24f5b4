//! What surrounds every page: the navigation, how much waits for a person, and which services are down.

use askama::Template;
use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use gateway::{Gateway, Pages};
use schemas::{
    Page, Problem,
    containment::{KillSwitch, ListSwitches},
    evidence::GetAlarm,
    permissions::{Approval, ApprovalStatus, ListApprovals},
    questions::{ListQuestions, Question, QuestionStatus},
    receipts::{Effect, EffectStatus, ListEffects},
    text::preview,
};

use crate::visitor::Visitor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Section {
    name: &'static str,
    path: &'static str,
    /// An SVG path on a 24-unit grid.
    icon: &'static str,
}

impl Section {
    pub(crate) const OVERVIEW: Self = Self { name: "Overview", path: "./", icon: "M4 20V11M10 20V4M16 20v-6M21 20H3" };
    pub(crate) const CHAT: Self = Self { name: "Chat", path: "chat", icon: "M4 5h16v11H10l-4 4v-4H4z" };
    pub(crate) const APPROVALS: Self = Self {
        name: "Approvals",
        path: "approvals",
        icon: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
    };
    pub(crate) const TASKS: Self = Self { name: "Tasks", path: "tasks", icon: "M4 6h8M8 12h9M13 18h7" };
    pub(crate) const USAGE: Self =
        Self { name: "Usage", path: "usage", icon: "M12 3a9 9 0 1 0 9 9h-9zM15.5 3.7a9 9 0 0 1 4.8 4.8h-4.8z" };
    pub(crate) const RECEIPTS: Self =
        Self { name: "Receipts", path: "receipts", icon: "M6 3h12v18l-3-2-3 2-3-2-3 2zM9 8h6M9 12h6" };
    pub(crate) const GOVERNANCE: Self =
        Self { name: "Policy", path: "policies", icon: "M12 4v16M7 20h10M5 7h14M5 7l-2.5 7h5zM19 7l-2.5 7h5z" };
    pub(crate) const SYSTEM: Self =
        Self { name: "System", path: "system", icon: "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01" };
    pub(crate) const AGENTS: Self =
        Self { name: "Agents", path: "agents", icon: "M5 8h14v11H5zM12 8V4M9 13v1.5M15 13v1.5" };
    pub(crate) const MEMORY: Self = Self {
        name: "Memory",
        path: "memories",
        icon: "M12 6c-2-2-6-2-9-1v13c3-1 7-1 9 1 2-2 6-2 9-1V5c-3-1-7-1-9 1zM12 6v13",
    };
    pub(crate) const ORGANISATION: Self = Self {
        name: "People",
        path: "people",
        icon: "M9 5a3.2 3.2 0 1 0 0 6.4A3.2 3.2 0 0 0 9 5M3 20c0-7 12-7 12 0M16 5c4 1 4 5.4 0 6.4M18 15c2 1 3 2.5 3 5",
    };
    pub(crate) const SKILLS: Self = Self { name: "Skills", path: "skills", icon: "M13 3L5 14h6l-1 7 9-12h-6z" };
    pub(crate) const SCHEDULES: Self =
        Self { name: "Schedules", path: "schedules", icon: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M12 7v5l3 2" };
    pub(crate) const INBOX: Self =
        Self { name: "Inbox", path: "inbox", icon: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5" };
    const ALL: &[Self] = &[
        Self::OVERVIEW,
        Self::CHAT,
        Self::APPROVALS,
        Self::INBOX,
        Self::TASKS,
        Self::SCHEDULES,
        Self::AGENTS,
        Self::SKILLS,
        Self::MEMORY,
        Self::USAGE,
        Self::GOVERNANCE,
        Self::RECEIPTS,
        Self::ORGANISATION,
        Self::SYSTEM,
    ];
}

/// The first page of each thing that waits for a person. One service's outage leaves the other's lists.
pub(crate) struct Waiting {
    pub(crate) approvals: Result<Page<Approval>, Problem>,
    pub(crate) questions: Result<Page<Question>, Problem>,
    pub(crate) effects: Result<Page<Effect>, Problem>,
}

impl Waiting {
    pub(crate) async fn read(visitor: &Visitor) -> Self {
        let approvals = ListApprovals { status: Some(ApprovalStatus::Pending), ..Default::default() };
        let questions = ListQuestions { status: Some(QuestionStatus::Pending), ..Default::default() };
        let effects = ListEffects { status: Some(EffectStatus::Unknown), ..Default::default() };
        let (approvals, questions, effects) =
            tokio::join!(visitor.read(&approvals), visitor.read(&questions), visitor.read(&effects));
        Self { approvals, questions, effects }
    }

    /// Empty if nothing waits.
    fn tally(&self) -> String {
        fn count<T>(page: &Result<Page<T>, Problem>) -> usize {
            page.as_ref().map_or(0, |page| page.items.len())
        }
        match count(&self.approvals) + count(&self.questions) + count(&self.effects) {
            0 => String::new(),
            few @ ..100 => few.to_string(),
            _ => "99+".into(),
        }
    }
}

struct Navigation {
    current: Section,
    waiting: String,
    absent: Vec<&'static str>,
    /// Kill switches and the alarm: where to go, and what to say.
    halts: Vec<(&'static str, String)>,
    who: String,
}

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    base: &'a str,
    title: &'a str,
    navigation: Option<Navigation>,
    body: String,
}

#[derive(Template)]
#[template(path = "trouble.html")]
pub(crate) struct Trouble {
    problem: Problem,
}

impl Visitor {
    /// A whole page, with what `body` gives or with its problem.
    pub(crate) async fn show<T: Template>(
        &self,
        current: Section,
        title: &str,
        body: impl Future<Output = Result<T, Problem>>,
    ) -> Response {
        let (body, waiting, absent, halts) = tokio::join!(body, Waiting::read(self), self.absent(), self.halts());
        let context = &self.caller.context;
        let who = format!("{} in {}, as {}", context.actor, context.org, context.role());
        respond(
            &self.caller.gateway,
            title,
            Some(Navigation { current, waiting: waiting.tally(), absent, halts, who }),
            body,
        )
    }

    async fn halts(&self) -> Vec<(&'static str, String)> {
        let (switches, state) = tokio::join!(self.read(&ListSwitches {}), self.read(&GetAlarm {}));
        let stopped: Vec<_> = switches.iter().flat_map(|page| &page.items).map(KillSwitch::subject).collect();
        let switch = (!stopped.is_empty())
            .then(|| ("kill-switches", format!("A kill switch has stopped {}.", preview(&stopped.join(", "), 300))));
        let alarm = state.ok().and_then(|state| state.alarm);
        let alarm = alarm.map(|_| ("receipts", "The stored receipts are broken, so every call is refused.".into()));
        switch.into_iter().chain(alarm).collect()
    }

    /// The same page as [`Self::show`] made, with the status of a form's refusal.
    pub(crate) fn refused(mut page: Response, refusal: Option<u16>) -> Response {
        if let Some(status) = refusal.and_then(|status| StatusCode::from_u16(status).ok()) {
            *page.status_mut() = status;
        }
        page
    }

    /// Ends a form's request: on to the path that `outcome` gives, or a page with its problem.
    pub(crate) async fn conclude(&self, current: Section, outcome: Result<String, Problem>) -> Response {
        match outcome {
            Ok(path) => self.redirect(&path),
            Err(problem) => self.show::<Trouble>(current, problem.code.title(), async { Err(problem) }).await,
        }
    }
}

#[derive(Template)]
#[template(ext = "html", source = "")]
struct Blank;

/// The frame alone, for a page that has nothing else to keep current.
pub(crate) fn routes() -> Pages {
    let alone = async |visitor: Visitor| visitor.show(Section::OVERVIEW, "", async { Ok(Blank) }).await;
    Pages::new().route("/frame", get(alone))
}

/// A page with no navigation, for someone who is not known yet.
pub(crate) fn bare<T: Template>(gateway: &Gateway, title: &str, body: Result<T, Problem>) -> Response {
    respond(gateway, title, None, body)
}

fn respond<T: Template>(
    gateway: &Gateway,
    title: &str,
    navigation: Option<Navigation>,
    body: Result<T, Problem>,
) -> Response {
    let (status, body) = match body {
        Ok(body) => (StatusCode::OK, body.render()),
        Err(problem) => {
            let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
            (status, Trouble { problem }.render())
        }
    };
    match body.and_then(|body| Frame { base: gateway.site().base(), title, navigation, body }.render()) {
        Ok(page) => (status, Html(page)).into_response(),
        Err(error) => gateway::Failure(Problem::internal(error)).into_response(),
    }
}
