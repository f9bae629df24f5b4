//! Models of the code around the cores. Each is named for the module that it follows, and keeps the order of its
//! durable steps: a change to that order in the product belongs here too.

mod actions;
pub(crate) mod broker;
pub(crate) mod clerk;
mod driver;
pub(crate) mod gate;
mod membrane;
pub(crate) mod outbox;

use std::{cell::RefCell, collections::BTreeMap};

use schemas::{TaskId, task::Task};

/// All that survives a crash. What one step does to it is one transaction.
#[derive(Default)]
pub(crate) struct Stores {
    pub broker: RefCell<broker::Streams>,
    pub permissions: RefCell<gate::Rows>,
    pub receipts: RefCell<clerk::Rows>,
    pub outbox: RefCell<outbox::Rows>,
    /// What a client would read, with the version of the log that it is from.
    pub tasks: RefCell<BTreeMap<TaskId, (i64, Task)>>,
}
