//! Every type that crosses a process boundary, with the subjects that carry it. No I/O.

pub mod access;
pub mod agents;
pub mod artifact;
pub mod audience;
pub mod audit;
pub mod budgets;
pub mod call;
pub mod catalogue;
pub mod containment;
pub mod context;
pub mod day;
pub mod delegation;
pub mod digest;
pub mod dlp;
pub mod embeddings;
pub mod endpoint;
pub mod erasure;
pub mod event;
pub mod evidence;
pub mod fork;
pub mod groups;
pub mod id;
pub mod identity;
pub mod keys;
pub mod letters;
pub mod llm;
pub mod message;
pub mod models;
pub mod money;
pub mod orgs;
pub mod page;
pub mod patterns;
pub mod people;
pub mod perimeter;
pub mod permissions;
pub mod policy;
pub mod problem;
pub mod questions;
pub mod receipts;
pub mod seat;
pub mod secrets;
pub mod service;
pub mod session;
pub mod subject;
pub mod task;
pub mod text;
pub mod time;
pub mod timeline;
pub mod tools;
pub mod transcript;
pub mod tree;
pub mod usage;

pub use audience::Audience;
pub use digest::Digest;
pub use endpoint::{Context, Endpoint};
pub use id::{
    ActorId, ApprovalId, ArtifactId, BudgetId, CallId, GrantId, GroupId, IncidentId, InstanceId, KeyId, LetterId,
    MessageId, OrgId, PolicyName, QuestionId, RuleId, SessionId, SwitchId, TaskId,
};
pub use page::{Page, PageRequest};
pub use problem::{Code, Problem};
pub use service::ServiceName;
pub use time::Timestamp;

/// The version of every stored entry and wire message. It rises only when an older reader would misread one.
pub const FORMAT: u32 = 5;
