//! What kill switches and incidents stop, and what breakers count.

use schemas::{
    containment::{Breaker, Containment, Incident, KillSwitch, Signal, SwitchScope},
    patterns,
    policy::{PolicyFinding, PolicyRow, PolicyTerms, Setting},
    receipts::Decision,
};

use crate::{Guard, denial};

/// What is about to be used.
#[derive(Debug, Clone, Copy)]
pub enum Subject<'a> {
    Tool(&'a str),
    Model(&'a str),
}

impl Guard {
    /// Why it may neither start nor go on.
    pub fn halt(&self, setting: &Setting, subject: Subject) -> Option<PolicyFinding> {
        if let Some(switch) = self.safeguards.switches.iter().find(|switch| stops(switch, setting, subject)) {
            let reason = format!("a kill switch has stopped {}: {}", switch.subject(), switch.reason);
            return Some(denial(format!("kill_switch:{}", switch.id), reason));
        }
        let Incident { id, agent, .. } = self.incident(setting, Containment::Suspend)?;
        Some(denial(format!("incident:{id}"), format!("the agent {agent} is suspended until incident {id} is closed")))
    }

    /// Why each of its calls asks.
    pub fn probation(&self, setting: &Setting) -> Option<PolicyFinding> {
        let Incident { id, agent, .. } = self.incident(setting, Containment::RequireApproval)?;
        let reason = format!("each call of the agent {agent} asks until incident {id} is closed");
        Some(PolicyFinding { decision: Decision::Ask, basis: format!("incident:{id}"), reason })
    }

    pub fn breakers<'a>(&'a self, setting: &'a Setting) -> impl Iterator<Item = (&'a PolicyRow, &'a Breaker)> {
        self.binding(setting).filter_map(|(row, terms)| match terms {
            PolicyTerms::Breaker(breaker) => Some((row, breaker)),
            _ => None,
        })
    }

    pub fn watches(&self, setting: &Setting, signal: Signal) -> bool {
        self.breakers(setting).any(|(_, breaker)| breaker.signal == signal)
    }

    fn incident(&self, setting: &Setting, containment: Containment) -> Option<&Incident> {
        let mut open = self.safeguards.incidents.iter();
        open.find(|incident| incident.containment == containment && setting.agents.contains(&incident.agent))
    }
}

fn stops(switch: &KillSwitch, setting: &Setting, subject: Subject) -> bool {
    match (switch.scope, &switch.target, subject) {
        (SwitchScope::Installation | SwitchScope::Org, ..) => true,
        (SwitchScope::Agent, Some(agent), _) => setting.agents.contains(agent),
        (SwitchScope::Tool, Some(pattern), Subject::Tool(name))
        | (SwitchScope::Model, Some(pattern), Subject::Model(name)) => patterns::matches(pattern, name),
        _ => false,
    }
}
