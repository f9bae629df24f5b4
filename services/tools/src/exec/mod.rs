//! What the tools that run code share: the sandbox, the built environment, and the account of how a job ended.

pub(crate) mod destructive;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context as _;
use kit::config::Config;
use sandbox::{Environment, Exit, Finished, Job, Sandbox, Settings, Stop};
use schemas::call::ToolOutput;

use crate::{
    files::{Files, TENANTS_FOLDER},
    membrane::AdmittedCall,
    output::add_note,
    volume::MARK_FILE,
};

/// For moving files in and out. It also lets the sandbox's limit come first, which keeps what was printed by then.
const TIME_AROUND_A_JOB: Duration = Duration::from_secs(30);
const BUILD_ADVICE: &str = "Only the host's own programs are here. To add Python, Node and the data, chart, PDF and \
    Office libraries, the operator can run `chancery sandbox build`.";

#[derive(Clone)]
pub(crate) struct Runner {
    sandbox: Sandbox,
    environment: Option<Environment>,
    job_time: Duration,
    settings: kit::config::Sandbox,
}

impl Runner {
    /// Starts nothing and probes nothing, so it also succeeds on a host that cannot confine a job.
    pub(crate) fn new(config: &Config, data_dir: &Path, files: &Files, others_roots: &[PathBuf]) -> Self {
        let marks = files.roots().iter().flat_map(|root| [MARK_FILE, TENANTS_FOLDER].map(|name| root.join(name)));
        let environment = Environment::of(config).inspect_err(|error| tracing::warn!("{error:#}"));
        Self {
            sandbox: Sandbox::new(Settings::of(config, data_dir).hiding(marks).hiding(others_roots.to_vec())),
            environment: environment.ok(),
            job_time: Duration::from_secs(config.tools.timeout_seconds.get()),
            settings: config.sandbox.clone(),
        }
    }

    pub(crate) fn call_time(&self) -> Duration {
        self.job_time.saturating_add(TIME_AROUND_A_JOB)
    }

    pub(crate) fn network_agents(&self) -> &[String] {
        &self.settings.network_agents
    }

    /// Models write for bash, which a small root file system may lack.
    pub(crate) fn shell(&self) -> &str {
        let system = self.settings.rootfs.as_deref().unwrap_or(Path::new("/"));
        if ["bin/bash", "usr/bin/bash"].iter().any(|path| system.join(path).exists()) { "bash" } else { "sh" }
    }

    /// The environment is looked for each time, so one that was just built needs no restart.
    pub(crate) fn job(&self, command: &[&str]) -> Job {
        let mut job = Job::new(command.iter().copied(), self.job_time);
        if let Some(environment) = &self.environment {
            environment.add_to(&mut job);
        }
        job
    }

    /// Returns the result for the model, and the files that the job left in its output folder.
    pub(crate) async fn run(&self, call: &AdmittedCall, job: Job) -> anyhow::Result<(ToolOutput, Vec<sandbox::File>)> {
        let finished = self.sandbox.run(job, call.stop()).await.map_err(|error| {
            tracing::warn!("the sandbox could not run a job: {error:#}");
            error
        });
        let finished = finished.context("the sandbox could not run it; ask the operator to run `chancery doctor`")?;
        let mut output = describe(&finished);
        if lacks_a_program(&finished) && !self.environment.as_ref().is_some_and(Environment::is_built) {
            add_note(&mut output.text, BUILD_ADVICE);
        }
        Ok((output, finished.outputs))
    }
}

fn lacks_a_program(finished: &Finished) -> bool {
    const NOT_FOUND: Exit = Exit::Code(127);
    finished.exit == NOT_FOUND || String::from_utf8_lossy(&finished.stderr).contains("No module named")
}

/// How it ended comes first, since a long result is cut.
fn describe(finished: &Finished) -> ToolOutput {
    let mut text = match &finished.stopped {
        Some(hint @ Stop::Refused(_)) => format!("[{}. {hint}]\n", finished.exit),
        Some(stop) => format!("[{stop}]\n"),
        None if finished.succeeded() && !(finished.stdout.is_empty() && finished.stderr.is_empty()) => String::new(),
        None => format!("[{}]\n", finished.exit),
    };
    text += &String::from_utf8_lossy(&finished.stdout);
    if !finished.stderr.is_empty() {
        add_note(&mut text, "stderr");
        text.extend(["\n", &String::from_utf8_lossy(&finished.stderr)]);
    }
    ToolOutput { is_error: !finished.succeeded(), confinement: finished.confinement(), ..ToolOutput::untrusted(text) }
}
