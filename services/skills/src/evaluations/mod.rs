//! Starting and reading evaluations, and what their rehearsals are given.

mod grading;
pub(crate) mod sets;
pub(crate) mod trials;

use std::sync::Arc;

use bus::Request;
use schemas::{
    ActorId, Code, Context, Digest, Page, Problem, TaskId, Timestamp,
    access::Right,
    agents::{self, GetAgent},
    errand::Errand,
    evaluations::{
        Evaluation, EvaluationCase, FindRecording, GetEvaluation, Grade, HasPassed, ListEvaluations, NewEvaluation,
        Recording, StartEvaluation, Trial,
    },
    skills::{READING_TOOLS, SKILL_FILE, Skill},
    task::DEFAULT_AGENT,
};

use crate::{PATIENCE, Skills, store::Record};

/// An agent or a skill that the caller sees.
pub(crate) struct Subject {
    name: String,
    /// Only a stored one has these.
    owner: Option<ActorId>,
    latest: Option<u32>,
}

impl Subject {
    /// Whoever stores a skill under a folder's name does not get that one's cases.
    pub(crate) fn key(&self) -> String {
        format!("{} {}", self.name, self.owner.as_ref().map_or("", ActorId::as_str))
    }
}

pub(crate) async fn start(skills: Arc<Skills>, request: Request<StartEvaluation>) -> Result<Evaluation, Problem> {
    let (context, StartEvaluation { id, evaluation }) = (&request.context, request.body);
    let (NewEvaluation { subject, version, baseline }, shelf) = (evaluation, skills.store.of(context));
    let subject = skills.subject(context, &subject, Right::Admin).await?;
    let (set, version) = (shelf.set(&subject).await?, version.or(subject.latest));
    if let Some(unknown) =
        version.into_iter().chain(baseline).find(|it| !(1..=subject.latest.unwrap_or(0)).contains(it))
    {
        return Err(Problem::not_found("version", format_args!("{unknown} of {}", subject.name)));
    }
    if baseline.is_some() && baseline == version {
        return Err(Problem::invalid("`baseline` is the version under test; name another"));
    }
    if set.cases.is_empty() {
        return Err(Problem::invalid(format!(
            "{} has no cases yet: save a set, or make a case of a task",
            subject.name
        )));
    }
    let trial = |case: &EvaluationCase, version| {
        let (failures, spent) = Default::default();
        Trial { case: case.name.clone(), version, task_id: TaskId::generate(), grade: Grade::Running, failures, spent }
    };
    let versions = || [version].into_iter().chain(baseline.map(Some));
    let evaluation = Evaluation {
        id,
        subject: subject.name.clone(),
        version,
        baseline,
        set_digest: Digest::of_json(&set),
        grade: Grade::Running,
        trials: set.cases.iter().flat_map(|case| versions().map(move |version| trial(case, version))).collect(),
        started_by: context.actor.clone(),
        created_at: Timestamp::now(),
    };
    shelf.add_evaluation(&subject, &evaluation, &set).await?;
    skills.trials.nudge();
    Ok(shelf.evaluation(&evaluation.id).await?.0)
}

pub(crate) async fn get(skills: Arc<Skills>, request: Request<GetEvaluation>) -> Result<Evaluation, Problem> {
    Ok(skills.store.of(&request.context).evaluation(&request.body.id).await?.0)
}

pub(crate) async fn list(skills: Arc<Skills>, request: Request<ListEvaluations>) -> Result<Page<Evaluation>, Problem> {
    skills.store.of(&request.context).evaluations(&request.body.page).await
}

pub(crate) async fn has_passed(skills: Arc<Skills>, request: Request<HasPassed>) -> Result<bool, Problem> {
    skills.has_passed(&request.context, &request.body.subject, request.body.version).await
}

pub(crate) async fn find_recording(
    skills: Arc<Skills>,
    request: Request<FindRecording>,
) -> Result<Option<Recording>, Problem> {
    let FindRecording { tool, arguments, is_loose } = &request.body;
    let Some((subject, _, case)) = skills.trial_of(&request.context).await? else { return Ok(None) };
    // A record of an earlier version would stand in for the one under test.
    if !subject.starts_with('@') && READING_TOOLS.contains(&tool.as_str()) {
        return Ok(None);
    }
    let distance = |recording: &Recording| match &recording.arguments {
        _ if recording.tool != *tool => None,
        Some(recorded) if recorded == arguments => Some(0),
        None => Some(1),
        Some(_) => is_loose.then_some(2),
    };
    Ok(case.results.into_iter().filter(|it| distance(it).is_some()).min_by_key(|it| (distance(it), it.is_error)))
}

impl Skills {
    /// Anyone but its owner needs `right`.
    async fn subject(&self, caller: &Context, typed: &str, right: Right) -> Result<Subject, Problem> {
        let unstored = |name| Subject { name, owner: None, latest: None };
        let subject = match typed.trim().strip_prefix('@').map(agents::handle) {
            Some(handle) if handle == DEFAULT_AGENT => unstored(format!("@{handle}")),
            Some(handle) => {
                let agent = self.bus.call(caller, &GetAgent { handle }, PATIENCE).await?;
                Subject {
                    name: format!("@{}", agent.handle),
                    owner: Some(agent.owner),
                    latest: Some(agent.latest_version),
                }
            }
            None => match self.seen(caller, typed).await {
                Ok(Record { owner, latest, .. }) => {
                    Subject { name: latest.name, owner: Some(owner), latest: Some(latest.version) }
                }
                Err(problem) if problem.code == Code::NotFound => {
                    unstored(self.open(caller, typed, Some(SKILL_FILE.into())).await?.skill.name)
                }
                Err(problem) => return Err(problem),
            },
        };
        if subject.owner.as_ref() != Some(&caller.actor) {
            caller.require(right)?;
        }
        Ok(subject)
    }

    pub(crate) async fn has_passed(&self, caller: &Context, subject: &str, version: u32) -> Result<bool, Problem> {
        let subject = match self.subject(caller, subject, Right::Any).await {
            Err(retired) if retired.code == Code::NotFound => return Ok(false),
            found => found?,
        };
        let shelf = self.store.of(caller);
        Ok(shelf.last_grade(&subject, version, &Digest::of_json(&shelf.set(&subject).await?)).await?
            == Some(Grade::Passed))
    }

    /// The subject, the version and the case that the context rehearses, if it does.
    async fn trial_of(&self, context: &Context) -> Result<Option<(String, Option<u32>, EvaluationCase)>, Problem> {
        let Some(Errand::Rehearsal { evaluation_id, trial }) = context.errand.as_deref() else { return Ok(None) };
        let (evaluation, set) = self.store.of(context).evaluation(evaluation_id).await?;
        let trial = evaluation.trials.get(*trial);
        let case = set.cases.into_iter().find(|case| trial.is_some_and(|trial| trial.case == case.name));
        Ok(case.map(|case| (evaluation.subject, trial.and_then(|trial| trial.version), case)))
    }

    /// The version of a skill that a rehearsal tries, as if it were promoted.
    pub(crate) async fn skill_on_trial(&self, context: &Context) -> Result<Option<Skill>, Problem> {
        let (Some((name, Some(version), _)), shelf) = (self.trial_of(context).await?, self.store.of(context)) else {
            return Ok(None);
        };
        let Some(record) = shelf.record(&name).await? else { return Ok(None) };
        Ok(Some(Record { current: Some(shelf.version(&name, version).await?), ..record }.shown_to(context)))
    }
}
