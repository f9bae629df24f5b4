//! What each task is to do, and how the model does it. Every task has a file, and each of its steps adds one line
//! with `fs_edit`, which puts that line before a marker. A step that runs twice leaves two lines.

use std::{fs, path::Path, sync::Arc};

use chancery_tests::{ModelRequest, Reply, calls, say};
use rand::{Rng, RngExt};
use serde_json::json;

const MARKER: &str = "END\n";
/// In the result of a call that the product vouches did not run.
const SAFE_TO_REPEAT: &str = "it is safe to make it again";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    ByRule,
    Approved,
    Denied,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Job {
    pub(crate) number: usize,
    pub(crate) steps: usize,
    pub(crate) leave: Leave,
    pub(crate) over_nats: bool,
    /// It goes to an earlier task's session, which may be busy.
    pub(crate) joins_session: bool,
    /// Its client sends it a second time, as one does that missed the acknowledgement.
    pub(crate) is_sent_twice: bool,
}

impl Job {
    pub(crate) fn draw(number: usize, random: &mut impl Rng) -> Self {
        let leave = match random.random_range(0..20) {
            0 => Leave::Denied,
            1..=3 => Leave::Approved,
            _ => Leave::ByRule,
        };
        let [two_steps, joins_session, is_sent_twice] = [0.25, 0.15, 0.1].map(|odds| random.random_bool(odds));
        let steps = 1 + usize::from(two_steps);
        Self { number, steps, leave, over_nats: random.random(), joins_session, is_sent_twice }
    }

    /// Its prompt, its idempotency key and its folder.
    pub(crate) fn name(&self) -> String {
        format!("job-{}", self.number)
    }

    /// The job that a prompt or a path begins with.
    pub(crate) fn named<'a>(jobs: &'a [Self], text: &str) -> Option<&'a Self> {
        jobs.get(text.split(['/', '\n']).next()?.strip_prefix("job-")?.parse::<usize>().ok()?)
    }

    /// Editing an `AGENTS.md` is destructive, so the rule that allows `fs_edit` does not cover it.
    fn path(&self) -> String {
        format!("{}/{}", self.name(), if self.leave == Leave::ByRule { "lines.txt" } else { "AGENTS.md" })
    }

    pub(crate) fn answer(&self) -> String {
        format!("{} is done", self.name())
    }

    pub(crate) fn create_file(&self, root: &Path) -> std::io::Result<()> {
        fs::create_dir_all(root.join(self.name()))?;
        fs::write(root.join(self.path()), MARKER)
    }

    /// How often each step has taken effect.
    pub(crate) fn effects(&self, root: &Path) -> Vec<usize> {
        let text = fs::read_to_string(root.join(self.path())).unwrap_or_default();
        (0..self.steps).map(|step| text.matches(&line(step)).count()).collect()
    }

    /// The step that these arguments of `fs_edit` belong to.
    pub(crate) fn step_of(&self, arguments: &serde_json::Value) -> Option<usize> {
        (0..self.steps).find(|&step| arguments["new"] == line(step) + MARKER)
    }
}

fn line(step: usize) -> String {
    format!("step {step}\n")
}

/// A model that takes each step once. With `plant`, it takes those of one job twice and skips those of another.
pub(crate) fn script(jobs: Arc<[Job]>, plant: bool) -> impl Fn(&ModelRequest) -> Reply + Send + Sync {
    let mut planted = jobs.iter().filter(|job| plant && job.leave == Leave::ByRule).map(|job| job.number);
    let (doubled, skipped) = (planted.next(), planted.next());
    move |request| {
        let job = Job::named(&jobs, &request.prompt()).expect("every prompt names a job");
        let step = request.tool_results().iter().filter(|result| !result.contains(SAFE_TO_REPEAT)).count();
        if step >= job.steps || skipped == Some(job.number) {
            return say(&job.answer());
        }
        let edit = ("fs_edit", json!({"path": job.path(), "old": MARKER, "new": line(step) + MARKER}));
        calls(vec![edit; 1 + usize::from(doubled == Some(job.number))])
    }
}
