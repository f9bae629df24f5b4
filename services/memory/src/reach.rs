//! Which rings a request draws on.
//!
//! What a task is given can end up in its session, so a shared session gets nothing that is private to its sender.

use schemas::{Audience, Context, Problem, groups::GroupKind, memory::MemoryKind};

use crate::Keeper;

/// There is none for a session that is shared beyond its workspace.
pub(crate) fn workspace_ring(context: &Context) -> Option<Audience> {
    let ring = context.workspace.as_ref().map(|id| Audience::group(GroupKind::Workspace, id));
    ring.filter(|ring| is_private(context) || *ring == context.ring())
}

/// Whether a task's session is private to its sender.
pub(crate) fn is_private(context: &Context) -> bool {
    context.ring() == Audience::private(&context.actor)
}

/// A memory is a person's or a workspace's. No role oversees them.
pub(crate) fn memory_rings(context: &Context) -> Vec<Audience> {
    let own = is_private(context).then(|| context.ring());
    let groups = context.access.iter().flat_map(|access| &access.groups);
    let workspaces = groups.filter(|group| group.as_str().starts_with("workspace:")).cloned();
    own.into_iter().chain(workspaces).chain(workspace_ring(context)).collect()
}

/// What is always on is in a task's prompt already, so it lies apart from what a task recalls.
pub(crate) fn memory_shelf(ring: &Audience, kind: MemoryKind) -> String {
    format!("{}/{ring}", if kind == MemoryKind::Fact { "facts" } else { "standing" })
}

pub(crate) fn fact_shelves(rings: &[Audience]) -> Vec<String> {
    rings.iter().map(|ring| memory_shelf(ring, MemoryKind::Fact)).collect()
}

/// The rings whose documents and conversations may be read.
pub(crate) struct Circles(pub(crate) Option<Vec<Audience>>);

impl Circles {
    pub(crate) fn meet(&self, rings: &[Audience]) -> bool {
        self.0.as_ref().is_none_or(|circles| rings.iter().any(|ring| circles.contains(ring)))
    }
}

impl Keeper {
    pub(crate) async fn circles(&self, context: &Context) -> Result<Circles, Problem> {
        self.clearances.circles(context).await.map(Circles)
    }
}
