//! The chat pages. A page shows the session's log as it stands, and [`live`] brings whatever follows.

mod choices;
mod conversation;
mod draft;
mod forks;
mod live;
mod parts;
mod subagents;

use std::time::Duration;

use askama::Template;
use axum::{
    extract::DefaultBodyLimit,
    response::Response,
    routing::{get, post},
};
use choices::{Choices, Chosen};
use conversation::Conversation;
use forks::Inherited;
use gateway::{Pages, Waiter};
use parts::TurnView;
use schemas::{
    Page, PageRequest, Problem, SessionId, TaskId,
    event::SessionState,
    session::{GetSession, ListSessions, SessionSummary, SubmitTask},
    task::{MAX_PROMPT_BYTES, NewTask, Surface, Task},
};
use serde::Deserialize;

use crate::{
    frame::Section,
    input::{Form, Path, Query, unless_blank},
    show,
    visitor::Visitor,
};

/// A form spells a byte in up to three.
const MAX_FORM_BYTES: usize = 3 * MAX_PROMPT_BYTES + 1024;
/// Without script nothing streams, so the next page waits this long for the answer.
const ANSWER_WAIT: Duration = Duration::from_secs(10);

pub(crate) fn routes() -> Pages {
    Pages::new()
        .route("/chat", get(start).post(send).layer(DefaultBodyLimit::max(MAX_FORM_BYTES)))
        .route("/chat/{session}", get(open))
        .route("/chat/{session}/live", get(live::follow))
        .route("/chat/{session}/stop", post(stop))
        .route("/chat/{session}/fork", post(forks::fork))
        .route("/chat/{session}/retry", post(forks::retry))
}

#[derive(Default, Deserialize)]
struct View {
    #[serde(default)]
    search: String,
    #[serde(default, deserialize_with = "unless_blank")]
    cursor: Option<String>,
    /// Shows the turns before the one at this place, counted from 0, and does not follow the session.
    before: Option<usize>,
}

#[derive(Template)]
#[template(path = "chat/page.html")]
struct Chat {
    view: View,
    sessions: Result<Page<SessionSummary>, Problem>,
    thread: Option<Thread>,
    /// Tells a repeat of the form from a new message.
    key: TaskId,
    unsent: Option<Unsent>,
    /// For a chat that has not begun.
    choices: Option<Choices>,
}

struct Thread {
    session: SessionSummary,
    turns: Vec<TurnView>,
    inherited: Inherited,
    /// What a retry may ask for.
    models: Vec<String>,
    /// How many turns come before those shown.
    earlier: usize,
    events: u64,
    running: Option<TaskId>,
}

struct Unsent {
    session: Option<SessionId>,
    prompt: String,
    problem: Problem,
}

impl Chat {
    async fn read(visitor: &Visitor, view: View, thread: Option<Thread>, unsent: Option<Unsent>) -> Self {
        let search = Some(view.search.trim().to_owned()).filter(|search| !search.is_empty());
        let sessions = visitor.read(&ListSessions { search, page: PageRequest { cursor: view.cursor.clone() } }).await;
        Self { view, sessions, thread, key: TaskId::generate(), unsent, choices: None }
    }

    fn session(&self) -> Option<&SessionId> {
        let shown = self.thread.as_ref().map(|thread| &thread.session.id);
        shown.or_else(|| self.unsent.as_ref()?.session.as_ref())
    }

    /// Whether the page follows its session, and takes messages for it.
    fn is_live(&self) -> bool {
        self.view.before.is_none() && self.thread.as_ref().is_none_or(|thread| thread.session.moved_to.is_none())
    }

    fn is_current(&self, session: &SessionSummary) -> bool {
        self.session() == Some(&session.id)
    }
}

impl Thread {
    async fn read(visitor: &Visitor, id: SessionId, before: Option<usize>) -> Result<Self, Problem> {
        let session = visitor.read(&GetSession { id }).await?;
        let (conversation, _) = Conversation::open(visitor, &session.id).await?;
        let (earlier, shown) = conversation.window(before);
        let mut turns = Vec::new();
        for turn in shown {
            turns.push(TurnView::render(visitor, turn, 0).await?);
        }
        let (events, running) = (conversation.events, conversation.running().cloned());
        let (inherited, models) = (Inherited { messages: conversation.inherited }, forks::models(visitor).await);
        Ok(Self { session, turns, inherited, models, earlier, events, running })
    }
}

async fn start(visitor: Visitor, Query(view): Query<View>, Query(chosen): Query<Chosen>) -> Response {
    let page = async {
        let (chat, choices) = tokio::join!(Chat::read(&visitor, view, None, None), Choices::read(&visitor, chosen));
        Ok(Chat { choices: Some(choices), ..chat })
    };
    visitor.show(Section::CHAT, "Chat", page).await
}

async fn open(visitor: Visitor, Path(id): Path<SessionId>, Query(view): Query<View>) -> Response {
    let page = async {
        let thread = Thread::read(&visitor, id, view.before).await?;
        Ok(Chat::read(&visitor, view, Some(thread), None).await)
    };
    visitor.show(Section::CHAT, "Chat", page).await
}

#[derive(Deserialize)]
struct Message {
    key: String,
    prompt: String,
    #[serde(default, deserialize_with = "unless_blank")]
    session: Option<SessionId>,
    #[serde(flatten)]
    chosen: Chosen,
}

/// For a browser without script. With it, the page posts to the API.
async fn send(visitor: Visitor, Form(message): Form<Message>) -> Response {
    let problem = match submit(&visitor, &message).await {
        Ok(task) => return visitor.redirect(&format!("chat/{}#end", task.session_id)),
        Err(problem) => problem,
    };
    let status = Some(problem.status);
    let Message { key, prompt, session, chosen } = message;
    let choices = if session.is_none() { Some(Choices::read(&visitor, chosen).await) } else { None };
    let mut page = Chat::read(&visitor, View::default(), None, Some(Unsent { session, prompt, problem })).await;
    // The task may have been stored after all, so the next try must be known as a repeat.
    (page.key, page.choices) = (key.parse().unwrap_or(page.key), choices);
    Visitor::refused(visitor.show(Section::CHAT, "Chat", async { Ok(page) }).await, status)
}

async fn submit(visitor: &Visitor, Message { key, prompt, session, chosen }: &Message) -> Result<Task, Problem> {
    let task = NewTask { prompt: prompt.replace("\r\n", "\n"), session_id: session.clone(), ..chosen.task() };
    task.validate()?;
    let context = &visitor.caller.context;
    // The prompt counts too, since Back returns to a form whose key is spent.
    let id = TaskId::derive(&[context.org.as_str(), context.actor.as_str(), key, &task.prompt]);
    let waiter = Waiter::new(&visitor.caller, &id);
    let task = waiter.submit(&SubmitTask { id, keyed: true, task, surface: Surface::Http }).await?;
    Ok(waiter.until_settled(task, ANSWER_WAIT).await)
}

#[derive(Deserialize)]
struct Stop {
    task: TaskId,
}

async fn stop(visitor: Visitor, Path(session): Path<SessionId>, Form(Stop { task }): Form<Stop>) -> Response {
    let stopped = visitor.caller.cancel_task(task).await;
    visitor.conclude(Section::CHAT, stopped.map(|_| format!("chat/{session}#end"))).await
}
