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

use crate::{Registry, store::Change};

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
    let (context, PushAgent { source, visibility }) = (&request.context, &request.body);
    let file = registry
        .check(context, source)
        .await?
        .map_err(|faults| Problem::invalid(faults.iter().map(ToString::to_string).collect::<Vec<_>>().join(". ")))?;
    let handle = &file.definition.handle;
    require_trust(&registry, context, handle)?;
    let chosen = visibility.as_deref().map(|wish| Audience::chosen(wish, context)).transpose()?;
    let mut change = registry.shelf(context).await?.change().await?;
    let before = change.find(handle).await?;
    if let Some((agent, _)) = &before {
        let taken =
            |_| Problem::new(Code::NameTaken, format!("the handle @{handle} is someone else's; choose another"));
        require_charge(context, agent).map_err(taken)?;
    }
    // Private means its owner's, even if an admin says so.
    let owner = before.as_ref().map_or(&context.actor, |(agent, _)| &agent.owner);
    let chosen = chosen.map(|ring| if ring == context.ring() { Audience::private(owner) } else { ring });
    let visibility =
        chosen.or(before.as_ref().map(|(agent, _)| agent.visibility.clone())).unwrap_or_else(|| context.ring());
    let agent = change.put(&file, visibility).await?;
    match before {
        Some((before, false)) if (before.version, &before.visibility) == (agent.version, &agent.visibility) => {
            Ok(before)
        }
        _ => registry.conclude(change, "agent_pushed", agent, Some(Digest::of(&file.source))).await,
    }
}

pub(crate) async fn roll_back(registry: Arc<Registry>, request: Request<RollBackAgent>) -> Result<Agent, Problem> {
    let (context, RollBackAgent { handle, version }) = (&request.context, &request.body);
    let mut change = registry.shelf(context).await?.change().await?;
    let agent = change.agent(handle).await?;
    require_charge(context, &agent)?;
    require_trust(&registry, context, &agent.handle)?;
    if !(1..=agent.latest_version).contains(version) {
        return Err(Problem::not_found("version", format_args!("{version} of @{}", agent.handle)));
    }
    if agent.version == *version {
        return Ok(agent);
    }
    let agent = change.save(Agent { version: *version, ..agent }, false).await?;
    registry.conclude(change, "agent_rolled_back", agent, None).await
}

pub(crate) async fn retire(registry: Arc<Registry>, request: Request<RetireAgent>) -> Result<Agent, Problem> {
    let mut change = registry.shelf(&request.context).await?.change().await?;
    let agent = change.agent(&request.body.handle).await?;
    require_charge(&request.context, &agent)?;
    let agent = change.save(agent, true).await?;
    registry.conclude(change, "agent_retired", agent, None).await
}

fn require_charge(caller: &Context, agent: &Agent) -> Result<(), Problem> {
    if caller.actor == agent.owner || caller.may(Right::Admin) {
        return Ok(());
    }
    Err(Problem::forbidden(format!(
        "only its owner, or an admin whose key has the scope `manage`, may change @{}",
        agent.handle
    )))
}

impl Registry {
    async fn conclude(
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

fn require_trust(registry: &Registry, context: &Context, handle: &String) -> Result<(), Problem> {
    let is_listed = context.org == OrgId::default() && registry.trusted.contains(handle);
    if is_listed && !context.may(Right::Admin) {
        return Err(Problem::forbidden(format!(
            "`sandbox.network_agents` lists @{handle}, so only an admin may change it"
        )));
    }
    Ok(())
}
