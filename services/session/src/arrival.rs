//! The checks that a task passes on every surface: its session, its workspace, its ring, its agent and its files.

use std::sync::Arc;

use schemas::{
    Audience, Code, Context, OrgId, Problem, SessionId, TaskId, Timestamp,
    agents::{self, AgentVersion, Charter, GetAgentVersion},
    artifact::AttachArtifacts,
    containment::{Observation, ReportSignal},
    dlp::DlpStage,
    errand::Briefing,
    event::Submission,
    policy::Setting,
    seat::Seat,
    session::Home,
    task::{DEFAULT_AGENT, Encoding, NewTask, Surface},
};

use crate::{Sessions, patience::CALL_PATIENCE};

/// How a task came.
pub(crate) struct Arrival<'a> {
    /// With their access, by which the session, the agent and the files are found.
    pub(crate) caller: &'a Context,
    pub(crate) surface: Surface,
    pub(crate) seat: Option<&'a Seat>,
    pub(crate) new_session: fn(&OrgId, &TaskId) -> SessionId,
    pub(crate) is_redelivered: bool,
    /// Its idempotency key has a task, so it is only compared with that, whatever has become of its agent.
    pub(crate) is_repeat: bool,
    /// These two are for errands.
    pub(crate) briefing: Option<Briefing>,
    pub(crate) agent_version: Option<u32>,
}

/// The context of the caller's work in a session.
pub(crate) fn at_home(caller: &Context, home: &Home) -> Context {
    let audience = Some(home.visibility.clone().unwrap_or_default());
    Context { audience, workspace: home.workspace.clone(), ..caller.without_access() }
}

/// Its prompt was never meant to take effect, and it may have read a skill that no one has promoted.
pub(crate) fn require_real(home: &Home) -> Result<(), Problem> {
    let refusal = || Problem::invalid("that session is an evaluation's, so it cannot go on; run the evaluation again");
    (!home.is_rehearsal).then_some(()).ok_or_else(refusal)
}

/// An admin reads every session, but speaks only in their own rings.
pub(crate) fn require_voice(caller: &Context, home: &Home) -> Result<(), Problem> {
    require_real(home)?;
    let refusal = || Problem::forbidden("that session is someone else's; fork it to go on from it");
    caller.stands_in(&home.visibility.clone().unwrap_or_default()).then_some(()).ok_or_else(refusal)
}

impl Sessions {
    pub(crate) async fn check_task(
        &self,
        arrival: Arrival<'_>,
        task_id: TaskId,
        task: NewTask,
    ) -> Result<Submission, Problem> {
        let Arrival { caller, surface, seat, new_session, is_redelivered, is_repeat, briefing, agent_version } =
            arrival;
        task.validate()?;
        task.output_schema.as_ref().map_or(Ok(()), crate::turn::output::check_schema)?;
        let store = self.store.of(&caller.org);
        let (session_id, home, latest) = match &task.session_id {
            Some(id) => {
                let session = self.store.seen_by(caller).session(id).await?;
                (id.clone(), continued(caller, &task, &session.home)?, Some(store.latest(session).await?))
            }
            None => (new_session(&caller.org, &task_id), chosen(caller, &task)?, None),
        };
        let requester = at_home(caller, &home);
        if requester.workspace.is_some() {
            self.clearances.of(&requester).await?;
        }
        // A task that may have run in a session along the way goes through each, and their drivers pass it on.
        let successor = match latest.filter(|latest| *latest != session_id && !is_redelivered) {
            Some(latest) => store.task(&task_id).await?.is_none().then_some(latest),
            None => None,
        };
        let agent = task.agent.as_deref().map(agents::handle).or(home.agent).unwrap_or_else(|| DEFAULT_AGENT.into());
        let charter = match self.charter_at(caller, &agent, agent_version).await {
            Err(_) if is_repeat => None,
            Err(problem) if problem.code == Code::NotFound && task.agent.is_none() => {
                let detail = format!(
                    "this session's agent @{agent} is retired or not shared with you: name another, such as `default`"
                );
                return Err(Problem::new(Code::NotFound, detail));
            }
            found => found?,
        };
        let mut attachments = Vec::new();
        if !task.attachments.is_empty() {
            let (session_id, task_id) = (session_id.clone(), task_id.clone());
            let check = AttachArtifacts { session_id, task_id, ids: task.attachments, check_only: true };
            attachments = self.bus.call(caller, &check, CALL_PATIENCE).await?;
        }
        let mut submission = Submission {
            task_id,
            session_id,
            prompt: task.prompt,
            attachments,
            agent,
            requester,
            surface,
            encoding: Encoding::default(),
            created_at: Timestamp::now(),
            model: task.model,
            output_schema: task.output_schema,
            parent: None,
            sequel: None,
            request: None,
            charter,
            seat: seat.cloned().map(Box::new),
            label: task.label,
            briefing: briefing.map(Box::new),
        };
        self.screen(&mut submission, is_repeat).await?;
        Ok(match successor {
            Some(session_id) => Submission { session_id, request: Some(submission.request_digest()), ..submission },
            None => submission,
        })
    }

    /// Checks a prompt's label, and passes its text through DLP before it is logged or listed.
    async fn screen(&self, task: &mut Submission, is_repeat: bool) -> Result<(), Problem> {
        let (guard, setting) =
            (self.guards.of(&task.requester.org).await?, Setting::new(&task.requester, [&task.agent]));
        task.label = task.label.as_deref().map(|label| guard.label(label)).transpose()?;
        let scanner = guard.scanner(&setting, DlpStage::Prompt);
        let as_sent = (!scanner.is_empty()).then(|| task.request_digest());
        let mut hits = scanner.clean(&mut task.prompt);
        if let Some(Briefing { enclosures, exposure, .. }) = task.briefing.as_deref_mut() {
            for enclosure in enclosures {
                scanner.clean_into(&mut enclosure.text, &mut hits);
                let suspicion = guard::injection::suspicion(&enclosure.text);
                exposure.suspicions.extend(suspicion.map(|sign| format!("what came with the run {sign}")));
            }
        }
        // A repeat is known by what was sent, whatever the rules have become.
        task.request = as_sent.filter(|_| !hits.is_empty());
        if hits.is_empty() || is_repeat {
            return Ok(());
        }
        let (verdict, key, task_id) =
            (hits.require_passable("the prompt"), format!("{}:prompt", task.task_id), Some(task.task_id.clone()));
        let observation = Observation::Dlp { stage: DlpStage::Prompt, hits: hits.0 };
        self.guards
            .report(&task.requester, &ReportSignal { key, setting, session_id: None, task_id, observation })
            .await?;
        verdict
    }

    /// The current version of an agent that the caller sees. `default` has none.
    pub(crate) async fn charter(&self, caller: &Context, agent: &str) -> Result<Option<Arc<Charter>>, Problem> {
        self.charter_at(caller, agent, None).await
    }

    async fn charter_at(
        &self,
        caller: &Context,
        agent: &str,
        version: Option<u32>,
    ) -> Result<Option<Arc<Charter>>, Problem> {
        if agent == DEFAULT_AGENT {
            return Ok(None);
        }
        let wanted = GetAgentVersion { handle: agent.into(), version };
        let AgentVersion { version, definition, .. } = self.bus.call(caller, &wanted, CALL_PATIENCE).await?;
        Ok(Some(Arc::new(Charter { version, definition })))
    }

    /// The context with the rights that its actor has now.
    pub(crate) async fn cleared(&self, context: &Context) -> Result<Context, Problem> {
        Ok(context.clone().with(self.clearances.of(context).await?.access.clone()))
    }
}

fn chosen(caller: &Context, task: &NewTask) -> Result<Home, Problem> {
    let there = Context { workspace: task.workspace.clone(), ..caller.clone() };
    let visibility = Some(Audience::chosen(task.visibility.as_deref().unwrap_or("private"), &there)?);
    Ok(Home { visibility, workspace: there.workspace, ..Home::default() })
}

/// A client may repeat what the session has, but change nothing.
fn continued(caller: &Context, task: &NewTask, home: &Home) -> Result<Home, Problem> {
    require_voice(caller, home)?;
    let there = Context { workspace: home.workspace.clone(), ..caller.clone() };
    let ring = task.visibility.as_deref().map(|wish| Audience::chosen(wish, &there)).transpose()?;
    if ring.is_some_and(|ring| ring != home.visibility.clone().unwrap_or_default()) {
        return Err(Problem::invalid("a session keeps its `visibility`; to share it, fork it with another"));
    }
    if task.workspace.is_some() && task.workspace != home.workspace {
        return Err(Problem::invalid("a session keeps its `workspace`; start another there"));
    }
    Ok(home.clone())
}
