//! `session::driver` and `session::report`. Here each delivery has a driver of its own, and no nudge ever arrives.

use std::{
    collections::{BTreeSet, HashMap},
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Abortable, LocalBoxFuture, abortable, select},
    stream::FuturesUnordered,
};
use schemas::{
    OrgId, TaskId,
    call::ToolCall,
    delegation::TaskRef,
    event::{Entry, Writer},
    session::WakeReason,
};
use session::turn::{Action, Custody, Input, Session, last_news};

use super::{
    actions,
    broker::{self, Message},
    gate, outbox,
};
use crate::{
    scenario::Bug,
    witness::{Invariant, Sight},
    world::{Node, Role},
};

const RECHECK: Duration = Duration::from_secs(5);

struct Driver {
    node: Node,
    message: Rc<Message>,
    writer: Writer,
    session: Session,
    sequence: usize,
    started: HashMap<Action, AbortHandle>,
    /// Actions, and reports, which yield no input.
    running: FuturesUnordered<Abortable<LocalBoxFuture<'static, Option<Input>>>>,
    reported_ends: usize,
}

pub(super) async fn hold(node: Node, message: Rc<Message>, delivery: u64) {
    if node.has(Bug::AckBeforeCommit) {
        broker::ack(&node, &message);
    }
    let driver = Driver {
        writer: Writer { input: message.id.clone(), delivery, worker: node.process.instance.clone() },
        session: Session::new(message.session.clone(), OrgId::default()),
        sequence: 0,
        started: HashMap::new(),
        running: FuturesUnordered::new(),
        reported_ends: 0,
        message: message.clone(),
        node: node.clone(),
    };
    select(pin!(driver.serve()), pin!(broker::keep(&node, &message))).await;
}

impl Driver {
    async fn serve(mut self) {
        let mut input = self.message.input.clone();
        let mut guesses_empty_log = false;
        if let Input::Task { tools, .. } = &mut input {
            *tools = self.node.chance(0.7).then(|| actions::offer(&self.node));
            guesses_empty_log = self.node.chance(0.5);
        }
        if !guesses_empty_log {
            self.refresh().await;
        }
        self.commit(&[input]).await;
        loop {
            match self.session.custody(&self.writer, self.node.now(), &self.node.limits) {
                Custody::Drive => self.drive().await,
                Custody::TakeOver => self.take_over().await,
                Custody::Yield => return self.node.saw(Sight::DriverYielded),
                Custody::Finish => break,
            }
        }
        self.running.clear();
        report(self.node.clone(), self.session.clone(), self.owed()).await;
        self.node.breathe().await;
        broker::ack(&self.node, &self.message);
    }

    async fn take_over(&mut self) {
        let is_own_input = self.session.driver().is_some_and(|driver| driver.input == self.writer.input);
        if self.append(self.session.claim(&self.writer, self.node.now())).await {
            self.node.saw(if is_own_input { Sight::TakeOver } else { Sight::TakeOverFromSilentDriver });
        }
    }

    async fn drive(&mut self) {
        self.align_actions();
        self.report_ends();
        let deadline = self.session.deadline(&self.node.limits).map(|deadline| deadline.since(self.node.now()));
        let alarm = deadline.map_or(RECHECK, |left| left.min(RECHECK));
        let Some(first) = self.node.timeout(alarm, self.running.next()).await else {
            self.refresh().await;
            return self.commit(&[Input::Deadline]).await;
        };
        self.node.breathe().await;
        let more = std::iter::from_fn(|| self.running.next().now_or_never().flatten());
        let inputs: Vec<_> = first.into_iter().chain(more).flatten().flatten().collect();
        for input in &inputs {
            if let Input::Done(action, _) = input {
                self.started.remove(action);
            }
        }
        self.commit(&inputs).await;
    }

    fn align_actions(&mut self) {
        let wanted = self.session.actions();
        let mut dropped: Vec<_> = self.started.extract_if(|action, _| !wanted.contains(action)).collect();
        // A hash map has another order in each run.
        dropped.sort_by_cached_key(|(action, _)| format!("{action:?}"));
        dropped.iter().for_each(|(_, running)| running.abort());
        for action in wanted {
            if !self.started.contains_key(&action) {
                let (work, done) = (actions::begin(&self.node, &self.session, &action), action.clone());
                let handle = self.start(work.map(|outcome| Some(Input::Done(done, outcome))));
                self.started.insert(action, handle);
            }
        }
    }

    fn report_ends(&mut self) {
        let owed = self.owed();
        let ends = owed.iter().filter(|task| self.session.ended(task).is_some()).count();
        if std::mem::replace(&mut self.reported_ends, ends) < ends {
            self.start(report(self.node.clone(), self.session.clone(), owed).map(|()| None));
        }
    }

    fn start(&self, work: impl Future<Output = Option<Input>> + 'static) -> AbortHandle {
        let (work, handle) = abortable(work.boxed_local());
        self.running.push(work);
        handle
    }

    fn owed(&self) -> BTreeSet<TaskId> {
        let mut owed: BTreeSet<_> = self.session.touched_by(&self.writer.input).cloned().collect();
        if let Input::Task { submission, .. } = &self.message.input {
            owed.insert(submission.task_id.clone());
        }
        owed
    }

    async fn commit(&mut self, inputs: &[Input]) {
        loop {
            let planned = self.session.plan(inputs, &self.writer, self.node.now(), &self.node.limits);
            let planned = planned.inspect_err(|illegal| self.node.violate(Invariant::EveryTaskEndsOrWaits, illegal));
            let Ok(Some(entry)) = planned else { return };
            if self.append(entry).await {
                return;
            }
        }
    }

    async fn append(&mut self, entry: Entry) -> bool {
        let entry = Rc::new(entry);
        let request = (self.session.id().clone(), self.sequence, entry.clone());
        let is_stored = self.node.call(Role::Broker, broker::append, request).await;
        if is_stored {
            self.apply(&entry);
        } else {
            self.refresh().await;
        }
        is_stored
    }

    async fn refresh(&mut self) {
        let tail = self.node.call(Role::Broker, broker::read, (self.session.id().clone(), self.sequence)).await;
        tail.iter().for_each(|entry| self.apply(entry));
    }

    fn apply(&mut self, entry: &Entry) {
        self.session.apply(entry);
        self.sequence += 1;
    }
}

async fn report(node: Node, session: Session, tasks: BTreeSet<TaskId>) {
    if tasks.is_empty() {
        return;
    }
    let ended: Vec<_> = tasks.iter().filter_map(|task| session.ended(task)).collect();
    let orphans = ended.iter().flat_map(|ended| ended.orphans(session.org()));
    for TaskRef { task_id, session_id } in orphans.filter(|_| !node.has(Bug::CancelSparesSubagents)) {
        let cancel = WakeReason::Cancel { task_id, created_at: node.now(), parent: None, visibility: None };
        node.call(Role::Broker, broker::accept, (session_id, Input::Wake(cancel))).await;
    }
    let abandoned: Vec<_> = ended.iter().flat_map(|ended| &ended.abandoned).map(|call| ToolCall::clone(call)).collect();
    if !abandoned.is_empty() {
        node.call(Role::Permissions, gate::withdraw, abandoned.clone()).await;
        node.witness.withdrawn(&abandoned);
    }
    node.breathe().await;
    for task in tasks.iter().filter_map(|task| session.task(task)) {
        let mut rows = node.stores.tasks.borrow_mut();
        if rows.get(&task.id).is_none_or(|(version, _)| *version < session.version()) {
            rows.insert(task.id.clone(), (session.version(), task));
        }
    }
    if let Some(until) = session.deferred_until() {
        let name = format!("model:{}:{}", session.id(), until.millis());
        outbox::put(&node, name, until, session.id().clone(), WakeReason::Model { until });
    }
    node.breathe().await;
    for ended in &ended {
        node.call(Role::Broker, broker::publish_result, ended.task.clone()).await;
    }
    for (parent, news) in ended.iter().filter_map(|ended| last_news(&ended.task)).chain(session.news_for_parent()) {
        node.call(Role::Broker, broker::accept, (parent.session_id, Input::Wake(WakeReason::Child(news)))).await;
    }
}
