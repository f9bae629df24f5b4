//! `kit::outbox`: wake-ups that are stored with their cause, and sent at least once when they are due.

use std::collections::BTreeMap;

use schemas::{SessionId, Timestamp, session::WakeReason};
use session::turn::Input;

use super::broker;
use crate::world::Node;

/// When each is due, by name.
pub(crate) type Rows = BTreeMap<String, Timestamp>;

/// Replaces any unsent wake-up with the same name. The sender's clock may be ahead of the receiver's, or behind it.
pub(super) fn put(node: &Node, name: String, due: Timestamp, session: SessionId, reason: WakeReason) {
    node.stores.outbox.borrow_mut().insert(name.clone(), due);
    let wait = due.since(node.now());
    node.world.outside().spawn(async move |relay| {
        relay.sleep(wait).await;
        relay.sleep(relay.millis(1..1000)).await;
        if relay.stores.outbox.borrow().get(&name) == Some(&due) {
            relay.note(format_args!("send {name}"));
            (0..relay.copies()).for_each(|_| broker::enqueue(&relay, session.clone(), Input::Wake(reason.clone())));
            remove(&relay, &name);
        }
    });
}

pub(super) fn remove(node: &Node, name: &str) {
    node.stores.outbox.borrow_mut().remove(name);
}
