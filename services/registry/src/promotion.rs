//! Staging a version, and the policy that may stand between it and a ring.

use std::sync::Arc;

use bus::Request;
use guard::Candidate;
use schemas::{
    ActorId, Audience, Context, Digest, Problem,
    agents::{Agent, PromoteAgent, StageAgent},
    evaluations::HasPassed,
};

use crate::{
    PATIENCE, Registry,
    agents::{require_charge, require_own_handle, require_ring, require_trust, ring_of},
};

pub(crate) async fn stage(registry: Arc<Registry>, request: Request<StageAgent>) -> Result<Agent, Problem> {
    let context = &request.context;
    let file = registry.valid_file(context, &request.body.source).await?;
    require_trust(&registry, context, &file.definition.handle)?;
    let mut change = registry.shelf(context).await?.change().await?;
    let before = change.find(&file.definition.handle).await?;
    require_own_handle(context, before.as_ref().map(|(agent, _)| agent))?;
    let owner = before.as_ref().map_or(&context.actor, |(agent, _)| &agent.owner);
    let pushed = change.put(&file, Audience::private(owner)).await?;
    if pushed.version < pushed.latest_version {
        return Err(Problem::invalid(format!("version {} has this file already", pushed.version)));
    }
    let staged = pushed.clone();
    // One that is new or retired has no version to keep, and is its owner's alone.
    let agent = match before {
        Some((before, false)) => change.save(Agent { latest_version: pushed.latest_version, ..before }, false).await?,
        _ => change.record_promotion(&pushed).await.map(|()| pushed)?,
    };
    registry.conclude(change, "agent_staged", staged, Some(Digest::of(&file.source))).await.map(|_| agent)
}

pub(crate) async fn promote(registry: Arc<Registry>, request: Request<PromoteAgent>) -> Result<Agent, Problem> {
    let (context, PromoteAgent { handle, version, visibility }) = (&request.context, &request.body);
    registry.point(context, handle, *version, visibility.as_deref(), "agent_promoted").await
}

impl Registry {
    /// Makes a stored version the current one, in the ring that is wished for or the one that the agent has.
    pub(crate) async fn point(
        &self,
        context: &Context,
        handle: &str,
        version: u32,
        wish: Option<&str>,
        action: &str,
    ) -> Result<Agent, Problem> {
        let shelf = self.shelf(context).await?;
        let seen = shelf.agent(handle).await?;
        require_charge(context, &seen)?;
        require_trust(self, context, &seen.handle)?;
        let (file, visibility) = (shelf.version(&seen, version).await?, ring_of(context, wish, Some(&seen))?);
        if (seen.version, &seen.visibility) == (version, &visibility) {
            return Ok(seen);
        }
        self.require_promotable(context, &seen.handle, Some((version, &file.pushed_by)), &visibility).await?;
        let mut change = shelf.change().await?;
        let agent = change.agent(handle).await?;
        require_ring(context, wish, Some(&agent), &visibility)?;
        let agent = Agent { version, visibility, ..agent };
        let agent = change.save(agent, false).await?;
        change.record_promotion(&agent).await?;
        self.conclude(change, action, agent, Some(file.digest)).await
    }

    /// `stored` is a version's number and its author. A file that no version holds yet has had no evaluation.
    pub(crate) async fn require_promotable(
        &self,
        context: &Context,
        handle: &str,
        stored: Option<(u32, &ActorId)>,
        ring: &Audience,
    ) -> Result<(), Problem> {
        let version = stored.map(|(version, _)| version);
        if ring.is_private() || self.shelf(context).await?.was_promoted(handle, version, Some(ring)).await? {
            return Ok(());
        }
        let has_passed = async {
            let Some(version) = version else { return Ok(false) };
            self.bus.call(context, &HasPassed { subject: format!("@{handle}"), version }, PATIENCE).await
        };
        let name =
            version.map_or(format!("a new version of @{handle}"), |number| format!("version {number} of @{handle}"));
        let candidate = Candidate { name, author: stored.map_or(&context.actor, |(_, author)| author), ring };
        self.guards.of(&context.org).await?.require_promotable(context, candidate, has_passed).await
    }
}
