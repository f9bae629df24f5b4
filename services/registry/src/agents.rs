//! Pushing, reading, comparing, rolling back and retiring agents.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Audience, Code, Context, Digest, OrgId, Page, Problem,
    access::Right,
    agents::{
        Agent, AgentDiff, AgentVersion, DiffAgent, GetAgent, GetAgentVersion, ListAgentVersions, ListAgents, PushAgent,
        RetireAgent, RollBackAgent,
    },
};
use similar::TextDiff;

use crate::{Registry, file::AgentFile, store::Change};

pub(crate) async fn list(registry: Arc<Registry>, request: Request<ListAgents>) -> Result<Page<Agent>, Problem> {
    registry.shelf(&request.context).await?.agents(&request.body.page).await
}

pub(crate) async fn get(registry: Arc<Registry>, request: Request<GetAgent>) -> Result<Agent, Problem> {
    registry.shelf(&request.context).await?.agent(&request.body.handle).await
}

pub(crate) async fn list_versions(
    registry: Arc<Registry>,
    request: Request<ListAgentVersions>,
) -> Result<Page<AgentVersion>, Problem> {
    let shelf = registry.shelf(&request.context).await?;
    shelf.versions(&shelf.agent(&request.body.handle).await?, &request.body.page).await
}

pub(crate) async fn get_version(
    registry: Arc<Registry>,
    request: Request<GetAgentVersion>,
) -> Result<AgentVersion, Problem> {
    let shelf = registry.shelf(&request.context).await?;
    let agent = shelf.agent(&request.body.handle).await?;
    shelf.version(&agent, request.body.version.unwrap_or(agent.version)).await
}

pub(crate) async fn diff(registry: Arc<Registry>, request: Request<DiffAgent>) -> Result<AgentDiff, Problem> {
    let (shelf, DiffAgent { handle, from, to }) = (registry.shelf(&request.context).await?, &request.body);
    let agent = shelf.agent(handle).await?;
    let to = to.unwrap_or(agent.version);
    let from = from.unwrap_or(to.saturating_sub(1));
    let old = if from == 0 { String::new() } else { shelf.version(&agent, from).await?.source };
    let (new, name) =
        (shelf.version(&agent, to).await?.source, |version| format!("@{} version {version}", agent.handle));
    Ok(AgentDiff {
        from,
        to,
        diff: TextDiff::from_lines(&old, &new).unified_diff().header(&name(from), &name(to)).to_string(),
    })
}

pub(crate) async fn push(registry: Arc<Registry>, request: Request<PushAgent>) -> Result<Agent, Problem> {
    let (context, PushAgent { source, visibility: wish }) = (&request.context, &request.body);
    let file = registry.valid_file(context, source).await?;
    let (handle, digest, shelf) = (&file.definition.handle, Digest::of(&file.source), registry.shelf(context).await?);
    require_trust(&registry, context, handle)?;
    let seen = shelf.find(handle).await?;
    let seen_agent = seen.as_ref().map(|(agent, _)| agent);
    require_own_handle(context, seen_agent)?;
    let (visibility, same) = (ring_of(context, wish.as_deref(), seen_agent)?, shelf.holding(handle, &digest).await?);
    if let Some((agent, false)) = seen
        && same.as_ref().is_some_and(|(version, _)| (*version, &visibility) == (agent.version, &agent.visibility))
    {
        return Ok(agent);
    }
    let stored = same.as_ref().map(|(version, author)| (*version, author));
    registry.require_promotable(context, handle, stored, &visibility).await?;
    let mut change = shelf.change().await?;
    let now = change.find(handle).await?.map(|(agent, _)| agent);
    require_own_handle(context, now.as_ref())?;
    require_ring(context, wish.as_deref(), now.as_ref(), &visibility)?;
    let agent = change.put(&file, visibility).await?;
    change.record_promotion(&agent).await?;
    registry.conclude(change, "agent_pushed", agent, Some(digest)).await
}

/// The ring that is wished for, or else the one that the agent has. Private means its owner's, even if an admin says so.
pub(crate) fn ring_of(caller: &Context, wish: Option<&str>, agent: Option<&Agent>) -> Result<Audience, Problem> {
    let own = Audience::private(agent.map_or(&caller.actor, |agent| &agent.owner));
    Ok(match wish.map(|wish| Audience::chosen(wish, caller)).transpose()? {
        Some(ring) if ring.is_private() => own,
        Some(ring) => ring,
        None => agent.map_or(own, |agent| agent.visibility.clone()),
    })
}

/// Policy is asked outside the lock, about a ring that may have been changed since.
pub(crate) fn require_ring(
    caller: &Context,
    wish: Option<&str>,
    agent: Option<&Agent>,
    judged: &Audience,
) -> Result<(), Problem> {
    (ring_of(caller, wish, agent)? == *judged)
        .then_some(())
        .ok_or_else(|| Problem::unavailable("the agent's ring has just been changed"))
}

pub(crate) fn require_own_handle(caller: &Context, agent: Option<&Agent>) -> Result<(), Problem> {
    match agent.filter(|agent| require_charge(caller, agent).is_err()) {
        Some(Agent { handle, .. }) => {
            Err(Problem::new(Code::NameTaken, format!("the handle @{handle} is someone else's; choose another")))
        }
        None => Ok(()),
    }
}

pub(crate) async fn roll_back(registry: Arc<Registry>, request: Request<RollBackAgent>) -> Result<Agent, Problem> {
    let (RollBackAgent { handle, version }, shelf) = (&request.body, registry.shelf(&request.context).await?);
    let agent = shelf.agent(handle).await?;
    require_charge(&request.context, &agent)?;
    if (1..=agent.latest_version).contains(version) && !shelf.was_promoted(&agent.handle, Some(*version), None).await? {
        return Err(Problem::invalid(format!("version {version} is only staged: promote it, or name another")));
    }
    registry.point(&request.context, handle, *version, None, "agent_rolled_back").await
}

pub(crate) async fn retire(registry: Arc<Registry>, request: Request<RetireAgent>) -> Result<Agent, Problem> {
    let mut change = registry.shelf(&request.context).await?.change().await?;
    let agent = change.agent(&request.body.handle).await?;
    require_charge(&request.context, &agent)?;
    let agent = change.save(agent, true).await?;
    registry.conclude(change, "agent_retired", agent, None).await
}

pub(crate) fn require_charge(caller: &Context, agent: &Agent) -> Result<(), Problem> {
    if caller.actor == agent.owner || caller.may(Right::Admin) {
        return Ok(());
    }
    Err(Problem::forbidden(format!(
        "only its owner, or an admin whose key has the scope `manage`, may change @{}",
        agent.handle
    )))
}

impl Registry {
    pub(crate) async fn valid_file(&self, context: &Context, source: &str) -> Result<AgentFile, Problem> {
        let checked = self.check(context, source).await?;
        checked
            .map_err(|faults| Problem::invalid(faults.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ")))
    }

    pub(crate) async fn conclude(
        &self,
        mut change: Change<'_>,
        action: &str,
        agent: Agent,
        digest: Option<Digest>,
    ) -> Result<Agent, Problem> {
        let facts = [
            ("agent", agent.handle.clone()),
            ("version", agent.version.to_string()),
            ("visibility", agent.visibility.to_string()),
        ];
        change
            .note(action, facts.into_iter().chain(digest.map(|digest| ("digest", digest.to_string()))).collect())
            .await?;
        change.commit().await?;
        self.outbox.flush();
        Ok(agent)
    }
}

pub(crate) fn require_trust(registry: &Registry, context: &Context, handle: &String) -> Result<(), Problem> {
    let is_listed = context.org == OrgId::default() && registry.trusted.contains(handle);
    if is_listed && !context.may(Right::Admin) {
        return Err(Problem::forbidden(format!(
            "`sandbox.network_agents` lists @{handle}, so only an admin may change it"
        )));
    }
    Ok(())
}
