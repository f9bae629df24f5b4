//! What a caller may do: their role, narrowed by the scopes of the key that they showed.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Audience, Context, OrgId, Problem, Timestamp};

named! {
    /// Ordered by what each may change. An auditor changes nothing, but reads as an admin does.
    #[schemars(rename = "AccountRole")]
    pub enum Role {
        Auditor,
        Member,
        Approver,
        Admin,
        Owner,
    }
}

impl Role {
    /// Whether it reads everything in its organisation.
    pub fn oversees(self) -> bool {
        matches!(self, Self::Auditor | Self::Admin | Self::Owner)
    }
}

named! {
    /// What a key is for. `run`, `approve` and `manage` include `read`. No scope adds to its holder's role.
    pub enum KeyScope {
        Read,
        Run,
        Approve,
        Manage,
        Scim,
        Metrics,
    }
}

impl KeyScope {
    /// Of a key that names none.
    pub const USUAL: &[Self] = &[Self::Read, Self::Run, Self::Approve];
}

/// What a request asks of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    /// Nothing: only services send it, or it is how a caller becomes known.
    Any,
    Read,
    /// Listing people and groups.
    Directory,
    Run,
    Approve,
    /// Changing one's own keys.
    Account,
    /// Reading what covers the whole organisation.
    Audit,
    /// Changing people and groups.
    Provision,
    Admin,
    /// Clearing an alarm.
    Owner,
    /// Reading what covers every organisation.
    Observe,
    /// Changing organisations, and reading the configuration.
    Installation,
}

impl Right {
    fn scopes(self) -> &'static [KeyScope] {
        use KeyScope::{Approve, Manage, Metrics, Read, Run, Scim};
        match self {
            Self::Any => KeyScope::ALL,
            Self::Read | Self::Audit => &[Read, Run, Approve, Manage],
            Self::Directory => &[Read, Run, Approve, Manage, Scim],
            Self::Observe => &[Metrics, Read, Run, Approve, Manage],
            Self::Run => &[Run],
            Self::Approve => &[Approve],
            Self::Provision => &[Manage, Scim],
            Self::Account | Self::Admin | Self::Owner | Self::Installation => &[Manage],
        }
    }

    /// Whether the role has it, and who does.
    fn holders(self, role: Role, org: &OrgId) -> (bool, &'static str) {
        let is_host = *org == OrgId::default();
        match self {
            Self::Any | Self::Read | Self::Directory | Self::Account => (true, "anyone"),
            Self::Run | Self::Approve => (role >= Role::Member, "a member, an approver, an admin or an owner"),
            Self::Audit => (role.oversees(), "an auditor, an admin or an owner"),
            Self::Provision | Self::Admin => (role >= Role::Admin, "an admin or an owner"),
            Self::Owner => (role == Role::Owner, "an owner"),
            Self::Observe => (is_host && role.oversees(), "an auditor, admin or owner of the `default` organisation"),
            Self::Installation => (is_host && role == Role::Owner, "the installation's owner"),
        }
    }
}

/// A caller's rights, as `identity` last gave them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub role: Role,
    pub scopes: BTreeSet<KeyScope>,
    /// The teams and workspaces that they are in.
    pub groups: Vec<Audience>,
    /// False for a service account.
    pub is_person: bool,
    /// When their API key ends. No key that it makes outlasts it.
    pub expires_at: Option<Timestamp>,
}

impl Access {
    /// All that the role allows.
    pub fn of(role: Role) -> Self {
        Self { role, scopes: KeyScope::ALL.iter().copied().collect(), is_person: true, ..Self::default() }
    }
}

/// Allows nothing.
impl Default for Access {
    fn default() -> Self {
        Self { role: Role::Member, scopes: BTreeSet::new(), groups: Vec::new(), is_person: false, expires_at: None }
    }
}

impl Context {
    /// Fails with `forbidden`, and says what is lacking. Chancery's own requests lack nothing.
    pub fn require(&self, right: Right) -> Result<(), Problem> {
        let Some(access) = self.access.as_ref().filter(|_| right != Right::Any) else { return Ok(()) };
        let (is_held, holders) = right.holders(access.role, &self.org);
        if !is_held {
            return Err(Problem::forbidden(format!("only {holders} may do that")));
        }
        if !right.scopes().iter().any(|scope| access.scopes.contains(scope)) {
            return Err(Problem::forbidden(format!("that needs a key with the scope `{}`", right.scopes()[0])));
        }
        Ok(())
    }

    pub fn may(&self, right: Right) -> bool {
        self.require(right).is_ok()
    }

    /// False for a service account, and for a task's own work.
    pub fn is_person(&self) -> bool {
        self.access.as_ref().is_some_and(|access| access.is_person)
    }

    /// Chancery's own requests rank as an owner's.
    pub fn role(&self) -> Role {
        self.access.as_ref().map_or(Role::Owner, |access| access.role)
    }
}
