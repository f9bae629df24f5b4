//! Kill switches. Reading and lifting them needs nothing that one stops.

use std::{sync::Arc, time::Duration};

use bus::Request;
use schemas::{
    Code, Context, Page, Problem, SwitchId, Timestamp,
    access::Right,
    agents::{self, GetAgent},
    containment::{KillSwitch, LiftSwitch, ListSwitches, SwitchScope, ThrowSwitch},
    patterns,
    task::DEFAULT_AGENT,
};

use crate::{gate::Gate, policy::checks};

const MAX_SWITCHES: usize = 1000;

pub(crate) async fn list(gate: Arc<Gate>, request: Request<ListSwitches>) -> Result<Page<KillSwitch>, Problem> {
    gate.store(&request.context).switches().await.map(Page::whole)
}

pub(crate) async fn throw(gate: Arc<Gate>, request: Request<ThrowSwitch>) -> Result<KillSwitch, Problem> {
    let (context, ThrowSwitch { scope, target, everywhere, reason }) = (&request.context, request.body);
    if everywhere && matches!(scope, SwitchScope::Org | SwitchScope::Agent) {
        return Err(Problem::invalid("`everywhere` goes with the scopes `tool` and `model`"));
    }
    let everywhere = everywhere || scope == SwitchScope::Installation;
    require_reach(context, everywhere)?;
    checks::check_reason(&reason)?;
    let target = gate.target(context, scope, target.as_deref().map(str::trim).filter(|it| !it.is_empty())).await?;

    let mut change = gate.store(context).change().await?;
    let on = change.switches().await?;
    let switch = match on.iter().find(|it| (it.scope, &it.target, it.everywhere) == (scope, &target, everywhere)) {
        Some(like) => like.clone(),
        None if on.len() >= MAX_SWITCHES && target.is_some() => {
            return Err(Problem::new(
                Code::TooLarge,
                format!("{MAX_SWITCHES} switches are on: stop the organisation instead"),
            ));
        }
        None => {
            let (id, thrown_by, created_at) = (SwitchId::generate(), context.actor.clone(), Timestamp::now());
            let switch = KillSwitch { id, scope, target, everywhere, reason, thrown_by, created_at };
            change.add_switch(&switch).await?;
            change.audit(context, "kill_switch_thrown", facts(&switch)).await?;
            switch
        }
    };
    gate.enact(context, change, everywhere).await?;
    Ok(switch)
}

pub(crate) async fn lift(gate: Arc<Gate>, request: Request<LiftSwitch>) -> Result<KillSwitch, Problem> {
    let (context, id) = (&request.context, &request.body.id);
    let mut change = gate.store(context).change().await?;
    let switch = change.switch(id).await?.ok_or_else(|| Problem::not_found("kill switch", id))?;
    require_reach(context, switch.everywhere)?;
    if change.lift_switch(id).await? {
        change.audit(context, "kill_switch_lifted", facts(&switch)).await?;
    }
    gate.enact(context, change, switch.everywhere).await?;
    Ok(switch)
}

fn require_reach(context: &Context, everywhere: bool) -> Result<(), Problem> {
    context.require(if everywhere { Right::Installation } else { Right::Admin })
}

fn facts(switch: &KillSwitch) -> [(&'static str, String); 3] {
    let KillSwitch { id, reason, .. } = switch;
    [("switch", id.to_string()), ("stops", switch.subject()), ("reason", reason.clone())]
}

impl Gate {
    /// Refuses a name that stops nothing. If its service cannot say, the switch is thrown all the same.
    async fn target(
        &self,
        context: &Context,
        scope: SwitchScope,
        typed: Option<&str>,
    ) -> Result<Option<String>, Problem> {
        let (pattern, known) = match (scope, typed) {
            (SwitchScope::Installation | SwitchScope::Org, None) => return Ok(None),
            (SwitchScope::Installation | SwitchScope::Org, Some(_)) => {
                return Err(Problem::invalid(format!("the scope `{scope}` takes no `target`")));
            }
            (_, None) => return Err(Problem::invalid(format!("`target` must name the {scope}"))),
            (SwitchScope::Agent, Some(typed)) => {
                let handle = agents::handle(typed);
                patterns::check(&handle)?;
                return match self.bus.call(context, &GetAgent { handle: handle.clone() }, Duration::ZERO).await {
                    Err(unknown) if unknown.status < 500 && handle != DEFAULT_AGENT => Err(unknown),
                    _ => Ok(Some(handle)),
                };
            }
            (SwitchScope::Model, Some(pattern)) => (pattern, Some(self.models.to_vec())),
            (SwitchScope::Tool, Some(pattern)) => {
                let view = self.fresh_view(context, Duration::ZERO).await.ok();
                (pattern, view.map(|view| view.policy.specs().map(|spec| spec.name.clone()).collect()))
            }
        };
        patterns::check(pattern)?;
        match known.filter(|known| !known.iter().any(|name| patterns::matches(pattern, name))) {
            Some(known) => {
                Err(Problem::invalid(format!("`{pattern}` matches no {scope}; there are {}", known.join(", "))))
            }
            None => Ok(Some(pattern.into())),
        }
    }
}
