//! Making forks, and retrying answers. A fork's log starts with a conditional append, so it is made once.

use std::sync::Arc;

use bus::{Appended, Request};
use kit::fail_point::fail_point;
use schemas::{
    Audience, Code, Context, Digest, Problem, SessionId, TaskId, Timestamp,
    event::{Entry, Event, Submission, Writer},
    fork::{ForkOrigin, ForkSession, Forked, InheritArtifacts, RetryAnswer},
    models::GetTraits,
    session::{Home, SessionSummary},
    task::{Encoding, NewTask, Task},
};

use crate::{
    Sessions,
    arrival::{at_home, require_real, require_voice},
    door,
    patience::CALL_PATIENCE,
    persist,
    store::Snapshot,
    turn::{Cut, Redo, Session, task_of, tasks_in},
};

pub(crate) async fn fork_session(
    sessions: Arc<Sessions>,
    request: Request<ForkSession>,
) -> Result<SessionSummary, Problem> {
    let (context, ForkSession { id, from, fork }) = (&request.context, request.body);
    let store = sessions.store.seen_by(context);
    // Messages are numbered within a session, but the whole conversation is wherever it has moved to.
    let resolve = async |id: &SessionId| match (store.session(id).await?, fork.at) {
        (named, None) => store.session(&store.latest(named).await?).await,
        (named, Some(_)) => Ok(named),
    };
    let source = resolve(&from).await?;
    require_real(&source.home)?;
    if store.find_session(&id).await?.is_none() {
        let log = sessions.bus.read_log(&source.id, 0).await?.entries;
        let cut = Session::new(source.id.clone(), context.org.clone()).cut(&log, fork.at)?;
        let there = Context { workspace: source.home.workspace.clone(), ..context.clone() };
        let visibility = Some(Audience::chosen(fork.visibility.as_deref().unwrap_or("private"), &there)?);
        let source = SessionSummary { home: Home { visibility, ..source.home.clone() }, ..source.clone() };
        if there.workspace.is_some() {
            sessions.clearances.of(&there).await?;
        }
        sessions.admit(&context.org)?;
        sessions.fork(context, &id, &source, fork.at, cut).await?;
    }
    let made = store.session(&id).await?;
    match made.origin.as_ref().filter(|origin| !origin.automatic && origin.at == fork.at) {
        Some(origin) if origin.session_id == source.id || resolve(&origin.session_id).await?.id == source.id => {
            Ok(made)
        }
        _ => Err(Problem::new(Code::IdempotencyConflict, "this key was used for another fork; use a new one")),
    }
}

pub(crate) async fn retry_answer(sessions: Arc<Sessions>, request: Request<RetryAnswer>) -> Result<Task, Problem> {
    let (context, RetryAnswer { id, session_id, retry, surface }) = (&request.context, request.body);
    let (store, digest) = (sessions.store.seen_by(context), Digest::of_json(&("retry", &session_id, &retry)));
    let bind =
        async || store.bind_key(&id, digest, Timestamp::now()).await?.then_some(()).ok_or_else(door::key_conflict);
    let named = store.session(&session_id).await?;
    require_voice(context, &named.home)?;
    if let Some(earlier) = store.task(&id).await? {
        return bind().await.map(|()| earlier);
    }
    let source = sessions.session_to_retry(context, named, retry.task_id.as_ref()).await?;
    let log = sessions.bus.read_log(&source.id, 0).await?.entries;
    if tasks_in(&log).contains(&id) {
        return Err(Problem::unavailable("the retry is stored, but is not listed yet"));
    }
    let Redo { first, sequel, cut } =
        Session::new(source.id.clone(), context.org.clone()).redo(&log, retry.task_id.as_ref())?;
    if first.parent.is_some() {
        return Err(Problem::invalid(
            "that is a subagent's answer; to have it done anew, send the prompt at the top again",
        ));
    }
    let model = retry.model.or_else(|| first.model.clone());
    NewTask { prompt: first.prompt.clone(), model: model.clone(), ..NewTask::default() }.validate()?;
    sessions.bus.call(context, &GetTraits { model: model.clone() }, CALL_PATIENCE).await?;
    let charter = sessions.charter(context, &first.agent).await?;
    sessions.admit(&context.org)?;
    bind().await?;
    let mut session_id = source.id.clone();
    if let Some(cut) = cut {
        session_id = SessionId::derive(&["retry", context.org.as_str(), id.as_str()]);
        sessions.fork(context, &session_id, &source, None, cut).await?;
    }
    let submission = Submission {
        task_id: id,
        session_id,
        requester: at_home(context, &source.home),
        seat: None,
        surface,
        encoding: Encoding::default(),
        created_at: Timestamp::now(),
        model,
        request: Some(digest),
        sequel: Some(Box::new(sequel)),
        charter,
        ..Submission::clone(&first)
    };
    // The session holds the attachments already, and one that has been erased since must not bar the retry.
    sessions.queue(&submission).await
}

impl Sessions {
    /// The session that has the task, among `named` and its successors. Without a task, the last of them.
    async fn session_to_retry(
        &self,
        context: &Context,
        named: SessionSummary,
        task: Option<&TaskId>,
    ) -> Result<SessionSummary, Problem> {
        let store = self.store.seen_by(context);
        let Some(id) = task else { return store.session(&store.latest(named).await?).await };
        let unknown = || Problem::not_found("task", format_args!("{id} in this session"));
        let home = store.task(id).await?.ok_or_else(unknown)?.session_id;
        let home = store.find_session(&home).await?.ok_or_else(unknown)?;
        if store.latest(home.clone()).await? == store.latest(named).await? { Ok(home) } else { Err(unknown()) }
    }

    /// The fork gets the title and the home that `source` has.
    async fn fork(
        &self,
        context: &Context,
        id: &SessionId,
        source: &SessionSummary,
        at: Option<usize>,
        Cut { messages, unsummarised, later, exposure }: Cut,
    ) -> Result<(), Problem> {
        let inherit = InheritArtifacts { from: source.id.clone(), to: id.clone(), without: later };
        self.bus.call(&at_home(context, &source.home), &inherit, CALL_PATIENCE).await?;
        let origin = ForkOrigin { session_id: source.id.clone(), automatic: false, at };
        let (title, home) = (source.title.clone(), source.home.clone());
        let events = vec![Event::Forked(Forked { origin, title, messages, unsummarised, home, exposure })];
        let writer = Writer { input: format!("fork:{id}"), delivery: 1, worker: self.bus.instance().clone() };
        self.plant(id, &Entry { org: context.org.clone(), at: Timestamp::now(), writer, claims: false, events }).await
    }

    /// When this returns, the session that `moved` has moved to has its log and its rows.
    pub(crate) async fn settle_successor(&self, moved: &Session, to: &SessionId) -> Result<(), Problem> {
        if persist(|| self.store.of(moved.org()).find_session(to)).await?.is_some() {
            return Ok(());
        }
        let log = persist(|| self.bus.read_log(moved.id(), 0)).await?.entries;
        let seed = Session::new(moved.id().clone(), moved.org().clone()).seed(&log, Timestamp::now());
        let seed = seed.ok_or_else(|| Problem::unavailable("the log has lost the entry that moved the session"))?;
        self.bequeath(moved, to).await?;
        persist(|| self.plant(to, &seed)).await
    }

    pub(crate) async fn bequeath(&self, moved: &Session, to: &SessionId) -> Result<(), Problem> {
        let inherit = InheritArtifacts { from: moved.id().clone(), to: to.clone(), without: Vec::new() };
        self.ask(&at_home(&Context::system(moved.org().clone()), &moved.summary().home), &inherit).await
    }

    /// Starts a log with `seed` unless it has begun, and lists what its first entry says.
    async fn plant(&self, id: &SessionId, seed: &Entry) -> Result<(), Problem> {
        fail_point("session.before_fork");
        let rival = match self.bus.append(id, 0, seed).await? {
            Appended::At(_) => None,
            Appended::Conflict => {
                let first = self.bus.read_log(id, 0).await?.entries.into_iter().next();
                Some(first.ok_or_else(|| Problem::unavailable("the fork is still being stored"))?)
            }
        };
        fail_point("session.after_fork");
        let first = std::slice::from_ref(rival.as_ref().unwrap_or(seed));
        let session = Session::of_log(id.clone(), seed.org.clone(), first);
        self.store.of(&first[0].org).save(Arc::new(Snapshot::of(&session, &tasks_in(first)))).await
    }

    /// A task's log, from the session in which it began. Where it moved, its acceptance and start are not told twice.
    pub(crate) async fn log_of(&self, task: &Task) -> Result<Vec<Entry>, Problem> {
        let mut log = self.bus.read_log(&task.session_id, 0).await?.entries;
        while let Some(seed) = log.first()
            && let Some(Event::Forked(forked)) = seed.events.first()
            && seed.events.iter().any(|event| task_of(event) == Some(&task.id))
        {
            let earlier = self.bus.read_log(&forked.origin.session_id, 0).await?.entries;
            log.splice(..1, earlier);
        }
        Ok(log)
    }
}
