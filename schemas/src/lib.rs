//! Every type that crosses a process boundary, with the subjects that carry it. No I/O.

/// An enum of plain words, which rows, queries and the command line spell as JSON does.
macro_rules! named {
    ($(#[$attribute:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::VariantArray, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        $(#[$attribute])*
        pub enum $name $variants

        impl $name {
            pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
            pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
        }
    };
}

pub mod a2a;
pub mod access;
pub mod agents;
pub mod artifact;
pub mod asyncapi;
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
pub mod errand;
pub mod evaluations;
pub mod event;
pub mod evidence;
pub mod fork;
pub mod gateways;
pub mod graph;
pub mod groups;
pub mod id;
pub mod identity;
pub mod inbox;
pub mod keys;
pub mod knowledge;
pub mod letters;
pub mod llm;
pub mod mcp;
pub mod memory;
pub mod message;
pub mod models;
pub mod money;
pub mod orgs;
pub mod outside;
pub mod page;
pub mod partition;
pub mod patterns;
pub mod people;
pub mod perimeter;
pub mod permissions;
pub mod policy;
pub mod problem;
pub mod questions;
pub mod receipts;
pub mod schedules;
pub mod seat;
pub mod secrets;
pub mod service;
pub mod session;
pub mod skills;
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
    ActorId, ApprovalId, ArtifactId, BotName, BudgetId, CallId, CollectionId, DocumentId, EdgeId, EvaluationId,
    GrantId, GroupId, IncidentId, InstanceId, KeyId, LetterId, LinkId, MemoryId, MessageId, NodeId, NoticeId, OrgId,
    PassageId, PolicyName, QuestionId, RuleId, RunId, ScheduleId, ServerName, SessionId, SwitchId, TaskId,
};
pub use page::{Page, PageRequest};
pub use problem::{Code, Problem};
pub use service::ServiceName;
pub use time::Timestamp;

/// The version of every stored entry and wire message. It rises only when an older reader would misread one.
pub const FORMAT: u32 = 9;
