//! On whose behalf a message is sent.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ActorId, Audience, GroupId, OrgId, access::Access, errand::Errand};

/// On whose behalf a message is sent.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Context {
    pub org: OrgId,
    pub actor: ActorId,
    /// The W3C `traceparent` of the request that began the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    /// Set on what a caller asks for, which is held to it. A task's own work has none: the gate asks `identity` afresh.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub access: Option<Arc<Access>>,
    /// Set on a task's work: who sees its session, and so all that it makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Audience>,
    /// Where a task's tools work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<GroupId>,
    /// Set on the work of a task that no person has just sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub errand: Option<Box<Errand>>,
}

impl Context {
    pub fn new(org: OrgId, actor: ActorId) -> Self {
        Self { org, actor, traceparent: None, access: None, audience: None, workspace: None, errand: None }
    }

    /// For work that Chancery does unasked.
    pub fn system(org: OrgId) -> Self {
        Self::new(org, ActorId::system())
    }

    #[must_use]
    pub fn with(self, access: impl Into<Arc<Access>>) -> Self {
        Self { access: Some(access.into()), ..self }
    }

    /// The form that is stored, since rights change.
    #[must_use]
    pub fn without_access(&self) -> Self {
        Self { access: None, ..self.clone() }
    }

    /// What decides a task's tools and files, as a key for caches.
    pub fn place(&self) -> Place {
        (self.org.clone(), self.workspace.clone())
    }
}

/// An organisation, or one of its workspaces.
pub type Place = (OrgId, Option<GroupId>);
