//! The steps of a `delegate` call. Its tool only obtains leave: the subagents start, and end, in the caller's log.

use schemas::{
    CallId, OrgId, TaskId, agents,
    call::{ToolCall, ToolOutput},
    delegation::{
        ChildChanged, ChildNews, ChildState, Delegate, Delegated, Effort, MAX_ANSWERS_BYTES, MAX_CHILDREN, Parent,
        TOOL, TaskRef, Terms,
    },
    event::{Event, OfferedTool, Submission},
    task::{Encoding, Task},
    text,
};
use serde::Deserialize;

use super::{
    Ended, Session,
    children::Brood,
    running::{OpenCall, Turn},
    step::{Step, Stepped},
};

impl Step<'_> {
    /// Those of the catalogue's tools that a task may use.
    pub(super) fn tools_for(&self, task_id: &TaskId, catalogue: &[OfferedTool]) -> Vec<OfferedTool> {
        let parent = self.session.submission(task_id).and_then(|submission| submission.parent.as_ref());
        let may_delegate = parent.map_or(0, |parent| parent.lineage.len()) < self.limits.depth.into();
        let is_given = |tool: &&OfferedTool| parent.is_none_or(|parent| parent.terms.tools.contains(&tool.name));
        catalogue.iter().filter(is_given).filter(|tool| tool.name != TOOL || may_delegate).cloned().collect()
    }

    /// Refuses the reply's `delegate` calls that could start nothing, so that no one is asked to approve them.
    pub(super) fn screen_delegations(&mut self) {
        let is_offered = self.session.offered_tools().iter().any(|tool| tool.name == TOOL);
        let calls = self.turn().filter(|_| is_offered).into_iter().flat_map(undecided);
        for call in calls.map(|open| open.call.clone()).collect::<Vec<_>>() {
            if let Some(Err(reason)) = self.turn().map(|turn| self.check(turn, &call)) {
                self.close_call(&call.id, refusal(&reason));
            }
        }
    }

    /// Takes a call's result from the membrane. For `delegate`, a success is the leave to begin.
    pub(super) fn take_result(&mut self, call_id: &CallId, output: &ToolOutput) -> Stepped {
        let call = self.session.open_call(call_id).filter(|call| call.tool == TOOL && !output.is_error);
        match self.turn().zip(call).map(|(turn, call)| self.arrange(turn, call)) {
            Some(Ok(delegated)) => self.emit(Event::Delegated(delegated)),
            Some(Err(reason)) => self.close_call(call_id, refusal(&reason)),
            None => self.close_call(call_id, output.clone()),
        }
        self.review_calls()
    }

    /// Of a reply's calls, the earlier have the first claim on places and shares.
    fn check(&self, turn: &Turn, call: &ToolCall) -> Result<Delegate, String> {
        let request = Delegate::deserialize(&call.arguments).map_err(|fault| format!("invalid arguments: {fault}"))?;
        request.validate().map_err(|problem| problem.detail)?;
        let is_lacking = |name: &&String| turn.tools.iter().all(|tool| tool.name != **name);
        if let Some(name) = request.tools.iter().flatten().find(is_lacking) {
            return Err(format!("you have no tool named {:?} to pass on", text::preview(name, 80)));
        }
        let ahead: usize = undecided(turn).take_while(|open| open.call.id != call.id).map(briefs_in).sum();
        let (starting, running) = (ahead + request.briefs.len(), turn.broods().map(|brood| brood.unfinished()));
        if starting + running.sum::<usize>() > MAX_CHILDREN {
            return Err(format!("at most {MAX_CHILDREN} run at once; delegate again when they have answered"));
        }
        self.share(turn, starting).map(|_| request)
    }

    /// An equal part of what is left. The parent keeps one too, with which to read the answers.
    fn share(&self, turn: &Turn, children: usize) -> Result<Effort, String> {
        let left = turn.allowance(self.limits).less(self.spent(turn) + turn.promised());
        left.part(children + 1).ok_or_else(|| {
            format!(
                "you have {} model calls, {} tokens and {} s left, too little to share with {children}",
                left.model_calls,
                left.tokens,
                left.work().as_secs()
            )
        })
    }

    fn arrange(&self, turn: &Turn, call: &ToolCall) -> Result<Delegated, String> {
        let Delegate { briefs, tools, .. } = self.check(turn, call)?;
        // The reply's other calls may yet get leave, and their subagents are to have no less.
        let starting = undecided(turn).map(briefs_in).sum::<usize>().min(MAX_CHILDREN);
        let share = self.share(turn, starting).or_else(|_| self.share(turn, briefs.len()))?;
        let names = turn.tools.iter().map(|tool| tool.name.clone());
        let tools = names.filter(|name| tools.as_ref().is_none_or(|chosen| chosen.contains(name))).collect();
        let tainted = self.session.history().iter().any(|message| message.is_tainted());
        Ok(Delegated {
            task_id: call.task_id.clone(),
            call_id: call.id.clone(),
            children: (0..briefs.len()).map(|at| TaskRef::of_child(self.session.org(), &call.id, at)).collect(),
            terms: Terms {
                share,
                tools,
                tainted,
                exposure: call.exposure.clone(),
                knowledge: call.collections(),
                skills: call.skills(),
            },
            created_at: self.now,
        })
    }

    /// News that is stale or repeated changes nothing, and nor does news for a call that has ended.
    pub(super) fn hear(&mut self, ChildNews { child_id, state }: &ChildNews) -> Stepped {
        let is_news_to = |brood: &&Brood| brood.state_of(child_id).is_some_and(|known| state.supersedes(known));
        let Some(brood) = self.turn().and_then(|turn| turn.broods().find(is_news_to)) else { return Ok(()) };
        let (task_id, call_id) = (brood.delegated.task_id.clone(), brood.delegated.call_id.clone());
        let (child_id, state) = (child_id.clone(), state.clone());
        self.emit(Event::ChildChanged(ChildChanged { task_id, call_id: call_id.clone(), child_id, state }));
        if let Some(result) = self.session.delegating(&call_id).and_then(|open| open.brood()?.result()) {
            self.close_call(&call_id, result);
        }
        self.review_calls()
    }

    /// Counts the time since the driver's last entry too.
    pub(super) fn spent(&self, turn: &Turn) -> Effort {
        let under_way = self.session.driver().map(|_| self.now.since(self.session.driven_at)).unwrap_or_default();
        turn.spent() + Effort::new(0, 0, under_way.min(turn.time_left(self.limits)))
    }
}

/// The `delegate` calls that have neither started subagents nor ended.
fn undecided(turn: &Turn) -> impl Iterator<Item = &OpenCall> {
    turn.unfinished().filter(|open| open.call.tool == TOOL && open.brood().is_none())
}

fn briefs_in(open: &OpenCall) -> usize {
    open.call.arguments["briefs"].as_array().map_or(0, Vec::len)
}

fn refusal(reason: &str) -> ToolOutput {
    ToolOutput::error(format!("No subagent was started: {reason}."))
}

impl Session {
    pub(super) fn delegating(&self, call_id: &CallId) -> Option<&OpenCall> {
        self.turn.as_ref()?.calls.iter().find(|open| open.call.id == *call_id && open.brood().is_some())
    }

    pub fn awaits(&self, child: &TaskId) -> bool {
        let mut states = self.turn.iter().flat_map(Turn::broods).filter_map(|brood| brood.state_of(child));
        states.any(|state| !state.has_ended())
    }

    /// The tasks that a call's `Action::Dispatch` queues.
    pub fn children_of(&self, call_id: &CallId) -> Option<Vec<Submission>> {
        let (own, open) = (&self.turn.as_ref()?.submission, self.delegating(call_id)?);
        let (delegated, request) = (&open.brood()?.delegated, Delegate::deserialize(&open.call.arguments).ok()?);
        let task = TaskRef { task_id: own.task_id.clone(), session_id: self.id().clone() };
        let (root, mut lineage) =
            own.parent.as_ref().map_or((task.clone(), Vec::new()), |above| (above.root.clone(), above.lineage.clone()));
        lineage.push(own.task_id.clone());
        // Another agent's version is found when the child is queued, and brings its own model.
        let other =
            request.agent.as_deref().map(agents::handle).filter(|other| !other.is_empty() && *other != own.agent);
        let mut agents = own.parent.as_ref().map(|above| above.agents.clone()).unwrap_or_default();
        agents.extend(other.as_ref().map(|_| own.agent.clone()));
        let parent = Parent { task, root, lineage, agents, terms: delegated.terms.clone() };
        let child = |(child, prompt): (&TaskRef, String)| Submission {
            sequel: None,
            request: None,
            task_id: child.task_id.clone(),
            session_id: child.session_id.clone(),
            prompt,
            attachments: Vec::new(),
            agent: other.clone().unwrap_or_else(|| own.agent.clone()),
            charter: own.charter.clone().filter(|_| other.is_none()),
            seat: None,
            label: None,
            briefing: None,
            requester: own.requester.clone(),
            surface: own.surface,
            encoding: Encoding::default(),
            created_at: delegated.created_at,
            model: own.model.clone().filter(|_| other.is_none()),
            output_schema: None,
            parent: Some(Box::new(parent.clone())),
        };
        Some(delegated.children.iter().zip(request.briefs).map(child).collect())
    }

    /// What a running subagent has to tell its parent. One that has never needed a person says nothing until it ends.
    pub fn news_for_parent(&self) -> Option<(TaskRef, ChildNews)> {
        let Turn { submission, family, .. } = self.turn.as_ref().filter(|turn| turn.family.revision > 0)?;
        let state = ChildState::Unfinished { revision: family.revision, needs: family.needs.clone() };
        Some((submission.parent.as_ref()?.task.clone(), ChildNews { child_id: submission.task_id.clone(), state }))
    }
}

/// What a subagent that has ended tells its parent.
pub fn last_news(task: &Task) -> Option<(TaskRef, ChildNews)> {
    let parent = task.parent.clone()?;
    let text = match (&task.output, &task.error) {
        // The ellipsis makes it longer than its parent shows, so that the cut is marked.
        (Some(answer), _) => text::preview(answer, MAX_ANSWERS_BYTES + 4),
        (None, Some(error)) => format!("{}: {}", error.code, error.detail),
        (None, None) => "A person stopped it.".into(),
    };
    let state = ChildState::Ended {
        status: task.status,
        text,
        spent: task.spent.unwrap_or_default(),
        labels: task.labels.clone(),
        suspicion: task.suspicions.first().cloned(),
    };
    Some((parent, ChildNews { child_id: task.id.clone(), state }))
}

impl Ended {
    /// The subagents of the calls that were open when the task was stopped. They must be cancelled.
    pub fn orphans(&self, org: &OrgId) -> Vec<TaskRef> {
        let calls = self.abandoned.iter().filter(|call| call.tool == TOOL);
        let possible = calls.flat_map(|call| (0..MAX_CHILDREN).map(|at| TaskRef::of_child(org, &call.id, at)));
        possible.filter(|child| self.task.children.contains(&child.task_id)).collect()
    }
}
