//! Support for whole-system tests: a real installation, a scripted model, and the clients that users have.
//! A helper that cannot do its job panics, and says why.
//!
//! ```ignore
//! #[tokio::test]
//! async fn a_write_waits_for_leave() {
//!     let write = call_then_report([("fs_write", json!({"path": "a.txt", "content": "a"}))]);
//!     let chancery = Installation::builder().script(write).start().await;
//!     let task = chancery.ask("Write a.txt").await;
//!     let [approval] = chancery.pending().await;
//!     chancery.decide(&approval, "once").await;
//!     assert_eq!(chancery.finished(&task).await.status, TaskStatus::Completed);
//! }
//! ```

mod account;
mod api;
mod browser;
mod buckets;
mod builder;
mod cli;
mod cluster;
mod cluster_client;
pub mod compose;
mod daemon;
mod delegation;
mod enclosure;
mod events;
mod failure;
mod faults;
mod http;
mod installation;
pub mod model;
mod nats;
mod oidc;
mod paths;
mod postgres;
mod process;
mod programs;
mod stores;
mod tally;
mod times;
mod wait;
pub mod wires;

pub use account::Account;
pub use browser::Browser;
pub use buckets::Bucket;
pub use builder::Builder;
pub use cli::{Export, Output, run};
pub use cluster::{Cluster, NODES};
pub use cluster_client::write_own_name;
pub use daemon::{Daemon, Host};
pub use delegation::Delegation;
pub use enclosure::is_enclosed;
pub use events::{Event, Events};
pub use faults::{Armed, side_by_side};
pub use http::{Response, client as http_client};
pub use installation::{Endpoint, Installation, NatsEndpoint};
pub use model::{
    Gate, Model, ModelRequest, Reply, call, call_then_report, calls, chunk, echo, in_order, raw, say, status,
};
pub use nix::sys::signal::Signal;
pub use oidc::OidcProvider;
pub use paths::{binary, project, python};
pub use postgres::{NOBODY, Postgres};
pub use process::Process;
pub use programs::{
    counterpart, embedder, install as installed, nats_server, npm_program, program, repository, repository_at,
};
pub use tally::add_a_line;
pub use times::report_times;
pub use wait::{PATIENCE, eventually, until, within};
