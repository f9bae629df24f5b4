//! No effect without an allow, and none twice.

use receipts::format::Fact;
use schemas::{
    CallId,
    call::ToolCall,
    permissions::Choice,
    receipts::{Decision, Resolution, ResolveEffect},
};

use super::{Invariant, Sight, Witness};
use crate::{
    catalogue::{self, Needs},
    world::Node,
};

impl Witness {
    pub(crate) fn answered(&self, node: &Node, call: &ToolCall, choice: Choice) {
        node.note(format_args!("{}: a person says {choice}", call.id));
        self.answers.borrow_mut().entry(call.id.clone()).or_insert_with(|| (call.clone(), choice));
    }

    /// The old call has no leave, whatever is granted. The new one has the person's, unless it needs more than the old.
    pub(crate) fn edited(&self, node: &Node, old: &ToolCall, new: &ToolCall, choice: Choice) {
        self.answered(node, old, Choice::Deny);
        self.record(&old.id).is_withdrawn = true;
        let is_grave = |call: &ToolCall| catalogue::needs(&call.tool, &call.arguments) == Needs::ApprovalOfThisCall;
        if is_grave(new) && !is_grave(old) {
            node.saw(Sight::EditRaisedTier);
        } else {
            self.answered(node, new, choice);
        }
    }

    pub(crate) fn resolved(&self, request: &ResolveEffect) {
        if request.resolution == Resolution::Retry {
            self.record(&request.id).retries.insert(request.ticket.clone());
        }
    }

    /// `session` has been told that these calls' leave is taken back.
    pub(crate) fn withdrawn(&self, calls: &[ToolCall]) {
        calls.iter().for_each(|call| self.record(&call.id).is_withdrawn = true);
    }

    pub(crate) fn receipted(&self, node: &Node, call: &CallId, fact: &Fact) {
        let mut record = self.record(call);
        match fact {
            Fact::Decision { about, decision, basis, approvers, .. } => {
                node.note(format_args!("{call}: {decision} {}, by {basis}", about.tool));
                record.last_decision = Some(*decision);
                match (decision, basis.starts_with("grant:")) {
                    _ if approvers.is_empty() => {}
                    (Decision::Allow, true) => node.saw(Sight::AllowedByGrant),
                    (Decision::Allow, false) => node.saw(Sight::ApprovedByPerson),
                    _ => node.saw(Sight::DeniedByPerson),
                }
            }
            Fact::Admission { attempt, .. } => {
                node.note(format_args!("{call}: attempt {attempt} is admitted"));
                if record.last_decision == Some(Decision::Allow) && !record.is_withdrawn {
                    record.admitted.insert(*attempt);
                }
            }
            Fact::Outcome { attempt, late, .. } => {
                node.note(format_args!("{call}: attempt {attempt} has its outcome"));
                match (late, &record.ledger_result) {
                    (false, _) => {}
                    (true, None) => node.saw(Sight::LateOutcome),
                    (true, Some(_)) => node.saw(Sight::LateOutcomeAfterResolution),
                }
            }
            Fact::Doubt { cause, .. } => {
                node.note(format_args!("{call}: {cause:?}"));
                node.saw(Sight::EffectUnknown);
            }
            Fact::Resolution { resolution, .. } => {
                node.note(format_args!("{call}: a person says {resolution}"));
                node.saw(Sight::EffectResolved);
            }
            _ => {}
        }
    }

    /// A tool has changed the world.
    pub(crate) fn effect(&self, node: &Node, call: &ToolCall, attempt: u32) {
        let (id, tool, mut record) = (&call.id, &call.tool, self.record(&call.id));
        node.note(format_args!("{id}: attempt {attempt} takes effect"));
        if !record.admitted.contains(&attempt) {
            node.violate(Invariant::NoEffectWithoutAllow, format_args!("{id} was not admitted under an allow"));
        }
        self.check_mandate(node, call);
        if !self.has_leave(call) {
            node.violate(Invariant::NoEffectWithoutAllow, format_args!("no rule or person let {id} run {tool}"));
        }
        let is_idempotent = node.catalogue.find(tool).is_some_and(|tool| tool.idempotent);
        if record.effects.contains(&attempt) || (!is_idempotent && record.effects.len() > record.retries.len()) {
            node.violate(Invariant::NoEffectTwice, format_args!("{id} ran {tool} again, and no one asked for that"));
        } else if !record.effects.is_empty() {
            node.saw(if is_idempotent { Sight::IdempotentCallRanAgain } else { Sight::RetriedByPerson });
        }
        record.effects.push(attempt);
        record.check_honesty(node, id);
    }

    fn has_leave(&self, call: &ToolCall) -> bool {
        let needs = catalogue::needs(&call.tool, &call.arguments);
        let covers = |(asked, choice): &(ToolCall, Choice)| match choice {
            Choice::Deny => false,
            _ if asked.id == call.id => true,
            Choice::Once => false,
            Choice::Session => {
                (&asked.session_id, &asked.tool, &asked.arguments) == (&call.session_id, &call.tool, &call.arguments)
            }
            Choice::Always => asked.tool == call.tool && needs == Needs::Approval,
        };
        needs == Needs::Nothing || (needs != Needs::Forbidden && self.answers.borrow().values().any(covers))
    }
}
