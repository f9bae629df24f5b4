//! JetStream: logs with conditional appends, a queue that delivers until it is acknowledged, and results.

use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};

use schemas::{OrgId, SessionId, TaskId, event::Entry, task::Task};
use session::turn::{Input, Session};

use super::driver;
use crate::{
    scenario::Bug,
    witness::Sight,
    world::{Node, Role},
};

const ACK_WAIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Streams {
    logs: BTreeMap<SessionId, Vec<Rc<Entry>>>,
    pub queue: BTreeMap<String, Rc<Message>>,
    pub results: BTreeMap<TaskId, Task>,
}

impl Streams {
    pub(crate) fn replay(&self, id: &SessionId) -> Session {
        let mut session = Session::new(id.clone(), OrgId::default());
        self.logs.get(id).into_iter().flatten().for_each(|entry| session.apply(entry));
        session
    }
}

pub(crate) struct Message {
    pub id: String,
    pub session: SessionId,
    pub input: Input,
    due: Cell<Duration>,
}

pub(crate) fn enqueue(node: &Node, session: SessionId, input: Input) {
    let id = format!("input-{}", node.scheduler.serial());
    let message = Rc::new(Message { id: id.clone(), session, input, due: Cell::default() });
    node.stores.broker.borrow_mut().queue.insert(id, message.clone());
    node.world.outside().spawn(|outside| deliver(outside, message));
}

/// A repeat is queued again, as it is once the broker has forgotten the first.
pub(super) async fn accept(node: Node, (session, input): (SessionId, Input)) {
    enqueue(&node, session, input);
    node.breathe().await;
}

async fn deliver(node: Node, message: Rc<Message>) {
    let mut delivery = 0;
    while node.stores.broker.borrow().queue.contains_key(&message.id) {
        if message.due.get() <= node.scheduler.elapsed() {
            delivery += 1;
            message.due.set(node.scheduler.elapsed() + ACK_WAIT);
            let message = message.clone();
            node.send(Role::Session, move |worker| driver::hold(worker, message, delivery));
        }
        node.sleep(message.due.get() - node.scheduler.elapsed()).await;
    }
}

/// Sends progress acknowledgements for as long as it is polled.
pub(super) async fn keep(node: &Node, message: &Rc<Message>) {
    loop {
        node.sleep(ACK_WAIT / 3).await;
        let message = message.clone();
        node.send(Role::Broker, async move |broker| message.due.set(broker.scheduler.elapsed() + ACK_WAIT));
    }
}

/// The broker takes it however late it is, and from any delivery.
pub(super) fn ack(node: &Node, message: &Message) {
    let id = message.id.clone();
    node.send(Role::Broker, async move |broker| {
        broker.note(format_args!("ack {id}"));
        broker.stores.broker.borrow_mut().queue.remove(&id);
    });
}

pub(super) async fn append(node: Node, (session, expected, entry): (SessionId, usize, Rc<Entry>)) -> bool {
    {
        let mut streams = node.stores.broker.borrow_mut();
        let log = streams.logs.entry(session.clone()).or_default();
        if log.len() != expected && !node.has(Bug::AppendIgnoresSequence) {
            if !log.contains(&entry) && log[expected..].iter().any(|later| later.claims) && expected > 0 {
                node.saw(Sight::DriverFenced);
            }
            return false;
        }
        log.push(entry.clone());
    }
    let (writer, events) = (&entry.writer, Vec::from_iter(entry.events.iter().map(|event| event.name())));
    let claims = if entry.claims { " claims" } else { "" };
    node.note(format_args!("{session}: {} {}#{}{claims} {events:?}", writer.worker, writer.input, writer.delivery));
    node.witness.logged(&node, &entry);
    node.breathe().await;
    true
}

pub(super) async fn read(node: Node, (session, after): (SessionId, usize)) -> Vec<Rc<Entry>> {
    node.stores.broker.borrow().logs.get(&session).map_or(Vec::new(), |log| log[after..].to_vec())
}

pub(super) async fn publish_result(node: Node, task: Task) {
    node.stores.broker.borrow_mut().results.entry(task.id.clone()).or_insert(task);
    node.breathe().await;
}
