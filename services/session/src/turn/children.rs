//! What a running task knows of its subagents and of its parent: what each may use, has used, and waits for.

use std::{iter, ops::Add, sync::Arc, time::Duration};

use schemas::{
    CallId, TaskId,
    agents::Remit,
    call::ToolOutput,
    delegation::{ChildChanged, ChildState, Delegated, Effort, MAX_ANSWERS_BYTES, Mandate, Need},
    perimeter::Labels,
    task::{Task, TaskStatus},
    text,
    timeline::Awaited,
};
use serde::{Deserialize, Serialize};

use super::{
    Limits,
    running::{OpenCall, Stage, Turn},
};

/// The subagents of one open call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Brood {
    pub(super) delegated: Arc<Delegated>,
    /// In the order of the briefs.
    states: Vec<ChildState>,
    pub(super) is_queued: bool,
}

impl Brood {
    pub(super) fn state_of(&self, child: &TaskId) -> Option<&ChildState> {
        self.states.get(self.position(child)?)
    }

    fn position(&self, child: &TaskId) -> Option<usize> {
        self.delegated.children.iter().position(|known| known.task_id == *child)
    }

    pub(super) fn unfinished(&self) -> usize {
        self.states.iter().filter(|state| !state.has_ended()).count()
    }

    /// The shares of the subagents that have yet to end.
    pub(super) fn promised(&self) -> Effort {
        iter::repeat_n(self.delegated.terms.share, self.unfinished()).fold(Effort::default(), Effort::add)
    }

    /// The call's result, once every subagent has ended. It is an error only if none has answered.
    pub(super) fn result(&self) -> Option<ToolOutput> {
        let (mut sections, mut is_error, mut labels, mut suspicion) = (Vec::new(), true, Labels::new(), None);
        for (number, (child, state)) in (1..).zip(self.delegated.children.iter().zip(&self.states)) {
            let ChildState::Ended { status, text, labels: read, suspicion: found, .. } = state else { return None };
            labels.extend(read.iter().cloned());
            suspicion = suspicion.or_else(|| Some(format!("comes from a subagent for which {}", found.as_ref()?)));
            is_error &= *status != TaskStatus::Completed;
            let shown = text::prefix(text, MAX_ANSWERS_BYTES / self.states.len());
            let mut section = format!("## Subagent {number}: {status}\n{shown}");
            if shown.len() < text.len() {
                section += &format!("\n[Cut here. The user can read the rest in task {}.]", child.task_id);
            }
            sections.push(section);
        }
        Some(ToolOutput { is_error, labels, suspicion, ..ToolOutput::untrusted(sections.join("\n\n")) })
    }
}

impl OpenCall {
    pub(super) fn brood(&self) -> Option<&Brood> {
        match &self.stage {
            Stage::Delegating(brood) => Some(brood),
            _ => None,
        }
    }

    fn need(&self) -> Option<Need> {
        let awaited = match &self.stage {
            Stage::Held(approval_id) => Awaited::Approval { approval_id: approval_id.clone() },
            Stage::Asking(question_id) => Awaited::Answer { question_id: question_id.clone() },
            Stage::InDoubt => Awaited::Review,
            Stage::Runnable | Stage::Delegating(_) | Stage::Finished(_) => return None,
        };
        Some(Need { task_id: self.call.task_id.clone(), call_id: self.call.id.clone(), awaited })
    }
}

impl Turn {
    pub(super) fn take_children(&mut self, delegated: &Delegated) {
        self.family.children.extend(delegated.children.iter().map(|child| child.task_id.clone()));
        let states = vec![ChildState::default(); delegated.children.len()];
        let brood = Brood { delegated: Arc::new(delegated.clone()), states, is_queued: false };
        self.stage(&delegated.call_id, Stage::Delegating(brood));
    }

    pub(super) fn mark_queued(&mut self, call_id: &CallId) {
        if let Some(brood) = self.brood_mut(call_id) {
            brood.is_queued = true;
        }
    }

    pub(super) fn take_news(&mut self, ChildChanged { call_id, child_id, state, .. }: &ChildChanged) {
        let Some(brood) = self.brood_mut(call_id) else { return };
        let Some(at) = brood.position(child_id) else { return };
        brood.states[at] = state.clone();
        if let ChildState::Ended { spent, .. } = state {
            self.family.charged = self.family.charged + *spent;
        }
    }

    pub(super) fn broods(&self) -> impl Iterator<Item = &Brood> {
        self.calls.iter().filter_map(OpenCall::brood)
    }

    fn brood_mut(&mut self, call_id: &CallId) -> Option<&mut Brood> {
        match &mut self.calls.iter_mut().find(|open| open.call.id == *call_id)?.stage {
            Stage::Delegating(brood) => Some(brood),
            _ => None,
        }
    }

    /// What the task and its subagents ask of a person.
    pub(super) fn needs(&self) -> impl Iterator<Item = Need> {
        self.calls.iter().filter_map(OpenCall::need).chain(self.needs_below().cloned())
    }

    fn needs_below(&self) -> impl Iterator<Item = &Need> {
        self.broods().flat_map(|brood| &brood.states).flat_map(ChildState::needs)
    }

    /// A subagent speaks up only once it has parked, so that all of a reply's held calls are pending together.
    pub(super) fn review_needs(&mut self) {
        if self.submission.parent.is_some() {
            let needs = if self.actions().is_empty() { self.needs().collect() } else { Vec::new() };
            if needs != self.family.needs {
                (self.family.needs, self.family.revision) = (needs, self.family.revision + 1);
            }
        }
    }

    pub(super) fn mandate(&self) -> Option<Box<Mandate>> {
        let parent = self.submission.parent.as_ref()?;
        let tools = self.tools.iter().map(|tool| tool.name.clone()).collect();
        let (agents, knowledge) = (parent.agents.clone(), parent.terms.knowledge.clone());
        Some(Box::new(Mandate {
            root: parent.root.clone(),
            tools,
            agents,
            knowledge,
            skills: parent.terms.skills.clone(),
        }))
    }

    pub(super) fn remit(&self) -> Option<Box<Remit>> {
        let charter = self.submission.charter.as_ref()?;
        Some(Box::new(Remit {
            version: charter.version,
            tools: charter.definition.tools.clone(),
            knowledge: charter.definition.knowledge.clone(),
            skills: charter.definition.skills.clone(),
        }))
    }

    /// What the task and its subagents may use together.
    pub(super) fn allowance(&self, limits: &Limits) -> Effort {
        let given = match &self.submission.parent {
            Some(parent) => parent.terms.share,
            None => Effort::new(limits.model_calls, limits.tokens, limits.work),
        };
        self.submission.charter.as_ref().map_or(given, |charter| charter.definition.limits.lower(given))
    }

    /// As of the driver's last entry. Subagents count once they have ended.
    pub(super) fn spent(&self) -> Effort {
        Effort::of(self.usage, self.worked) + self.family.charged
    }

    pub(super) fn time_left(&self, limits: &Limits) -> Duration {
        self.allowance(limits).less(self.spent()).work()
    }

    pub(super) fn promised(&self) -> Effort {
        self.broods().map(Brood::promised).fold(Effort::default(), Effort::add)
    }

    /// Completes the task's public form with its subagents, and with all that is asked of a person.
    pub(super) fn describe(&self, mut task: Task) -> Task {
        (task.waiting_on, task.questions) = Default::default();
        for Need { call_id, awaited, .. } in self.needs() {
            task.waiting_on.push(call_id);
            match awaited {
                Awaited::Answer { question_id } => task.questions.push(question_id),
                Awaited::Review if task.status.needs_person() => task.status = TaskStatus::NeedsReview,
                Awaited::Review | Awaited::Approval { .. } => {}
            }
        }
        let is_in_tree = self.submission.parent.is_some() || !self.family.children.is_empty();
        Task {
            children: self.family.children.clone(),
            subagent_needs: self.needs_below().cloned().collect(),
            spent: is_in_tree.then(|| self.spent()),
            ..task
        }
    }
}
