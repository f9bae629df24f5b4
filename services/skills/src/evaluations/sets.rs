//! Each subject's cases.

use std::{collections::BTreeSet, sync::Arc};

use bus::Request;
use schemas::{
    Code, Digest, Problem,
    access::Right,
    erasure::ERASED,
    errand::{GetTaskRecord, TaskRecord},
    evaluations::{
        AddEvaluationCase, Assertion, EvaluationCase, EvaluationSet, GetEvaluationSet, MAX_SET_BYTES, SaveEvaluationSet,
    },
    text,
};

use super::{Subject, grading};
use crate::{PATIENCE, Skills, off_thread, store::Change};

const MAX_CASES: usize = 100;
const MAX_ASSERTIONS: usize = 50;
const MAX_NAME_BYTES: usize = 200;

pub(crate) async fn get(skills: Arc<Skills>, request: Request<GetEvaluationSet>) -> Result<EvaluationSet, Problem> {
    let subject = skills.subject(&request.context, &request.body.subject, Right::Audit).await?;
    skills.store.of(&request.context).set(&subject).await
}

pub(crate) async fn save(skills: Arc<Skills>, request: Request<SaveEvaluationSet>) -> Result<EvaluationSet, Problem> {
    let (context, SaveEvaluationSet { subject, set }) = (&request.context, request.body);
    let subject = skills.subject(context, &subject, Right::Admin).await?;
    let set =
        off_thread(move || check(&set).and_then(|()| set.cases.iter().try_for_each(check_assertions)).map(|()| set))
            .await?;
    skills.put_set(skills.store.of(context).change().await?, &subject, &set).await.map(|()| set)
}

pub(crate) async fn add_case(
    skills: Arc<Skills>,
    request: Request<AddEvaluationCase>,
) -> Result<EvaluationCase, Problem> {
    let (context, AddEvaluationCase { subject, task_id, name }) = (&request.context, request.body);
    let subject = skills.subject(context, &subject, Right::Admin).await?;
    let TaskRecord { task, prompt, calls, .. } =
        skills.bus.call(context, &GetTaskRecord { id: task_id }, PATIENCE).await?;
    if !task.status.has_ended() {
        return Err(Problem::new(Code::Busy, "the task has not ended"));
    }
    if ["", ERASED].contains(&prompt.as_str()) {
        return Err(Problem::invalid("the task was refused unread, or has been erased"));
    }
    let tools = BTreeSet::from_iter(calls.iter().filter(|call| !call.is_error).map(|call| call.tool.clone()));
    let (name, expect) =
        (name.unwrap_or_else(|| task.id.to_string()), tools.into_iter().map(Assertion::Calls).collect());
    let case = EvaluationCase { name, prompt, labels: task.labels, results: calls, expect };
    let mut change = skills.store.of(context).change().await?;
    let mut set = change.set(&subject).await?;
    set.cases.retain(|known| known.name != case.name);
    set.cases.push(case.clone());
    skills.put_set(change, &subject, &set).await.map(|()| case)
}

fn check(set: &EvaluationSet) -> Result<(), Problem> {
    if set.cases.len() > MAX_CASES || serde_json::json!(set).to_string().len() > MAX_SET_BYTES {
        return Err(Problem::new(
            Code::TooLarge,
            format!("a set has at most {MAX_CASES} cases and {} MiB", MAX_SET_BYTES >> 20),
        ));
    }
    let mut names = BTreeSet::new();
    for EvaluationCase { name, prompt, expect, .. } in &set.cases {
        let fault = if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || !names.insert(name) {
            Some(format!("its `name` must be its own, and have 1 to {MAX_NAME_BYTES} bytes"))
        } else if prompt.trim().is_empty() {
            Some("its `prompt` is empty".into())
        } else {
            (expect.len() > MAX_ASSERTIONS).then(|| format!("it has over {MAX_ASSERTIONS} assertions"))
        };
        refuse(name, fault)?;
    }
    Ok(())
}

fn check_assertions(case: &EvaluationCase) -> Result<(), Problem> {
    refuse(&case.name, case.expect.iter().find_map(grading::fault))
}

fn refuse(case: &str, fault: Option<String>) -> Result<(), Problem> {
    fault.map_or(Ok(()), |fault| Err(Problem::invalid(format!("the case {:?}: {fault}", text::preview(case, 80)))))
}

impl Skills {
    async fn put_set(&self, mut change: Change<'_>, subject: &Subject, set: &EvaluationSet) -> Result<(), Problem> {
        check(set)?;
        change.save_set(subject, set).await?;
        let facts = [
            ("subject", subject.name.clone()),
            ("cases", set.cases.len().to_string()),
            ("digest", Digest::of_json(set).to_string()),
        ];
        change.note("evaluation_set_saved", facts.into()).await?;
        change.commit().await.map(|()| self.outbox.flush())
    }
}
