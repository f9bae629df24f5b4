//! PID 1 of the container. It confines itself, starts the command and reaps orphans. When it exits, the kernel ends
//! whatever the command left running. It stays outside the cgroup, so that it lives to say how the command ended.

use std::{
    fs::File,
    io::{self, PipeWriter, Write as _},
    os::unix::process::CommandExt as _,
    path::PathBuf,
    process::Command,
    rc::Rc,
};

use anyhow::{Context as _, bail, ensure};
use kit::config;
use libcontainer::{
    oci_spec::runtime::Spec,
    workload::{Executor, ExecutorError, ExecutorValidationError},
};
use nix::{
    libc,
    sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::{SigSet, Signal},
    },
};
use seccompiler::BpfProgram;

use super::{files, files::Grant, stage};
use crate::{Exit, Job, SCRATCH};

/// How the command ended, or why it did not start.
pub(super) type Verdict = Result<Exit, String>;

const ENVIRONMENT: [(&str, &str); 11] = [
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("HOME", SCRATCH),
    ("TMPDIR", SCRATCH),
    ("USER", stage::USER),
    ("LANG", "C.UTF-8"),
    ("MPLBACKEND", "agg"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // Git refuses a repository that another user owns, and on a shared volume most seem to be.
    ("GIT_CONFIG_COUNT", "1"),
    ("GIT_CONFIG_KEY_0", "safe.directory"),
    ("GIT_CONFIG_VALUE_0", "*"),
];
/// The launcher and init count toward the user's processes.
const OWN_PROCESSES: u64 = 2;

/// A layer is `None` where the host withholds it.
pub(super) struct Init {
    pub(super) job: Rc<Job>,
    pub(super) config: config::Sandbox,
    pub(super) grants: Option<Vec<(PathBuf, Grant)>>,
    pub(super) filters: Option<Vec<BpfProgram>>,
    pub(super) doors: Option<Vec<File>>,
}

#[derive(Clone)]
struct InitExecutor(Rc<(Init, PipeWriter)>);

impl Executor for InitExecutor {
    /// The first hook after the change of user, which would have cleared these settings.
    fn validate(&self, _: &Spec) -> Result<(), ExecutorValidationError> {
        // Init is a copy of the launcher, so the command must not reach its descriptors through `/proc`.
        let tied = prctl::set_dumpable(false).and_then(|()| prctl::set_pdeathsig(Signal::SIGKILL));
        tied.map_err(|error| ExecutorValidationError::ArgValidationError(error.to_string()))
    }

    fn exec(&self, _: &Spec) -> Result<(), ExecutorError> {
        let (init, to_launcher) = &*self.0;
        let verdict: Verdict = init.run().map_err(|error| format!("{error:#}"));
        let is_sent = rmp_serde::to_vec(&verdict).is_ok_and(|bytes| (&*to_launcher).write_all(&bytes).is_ok());
        std::process::exit((!is_sent).into())
    }
}

impl Init {
    pub(super) fn executor(self, verdict: PipeWriter) -> impl Executor + 'static {
        InitExecutor(Rc::new((self, verdict)))
    }

    fn run(&self) -> anyhow::Result<Exit> {
        let Job { command, directory, environment, .. } = &*self.job;
        let Some((program, arguments)) = command.split_first() else { bail!("the command is empty") };
        prctl::set_name(c"init")?;
        SigSet::empty().thread_set_mask()?;
        ensure!(prctl::get_no_new_privs()?, "cannot give up new privileges");
        if let Some(grants) = &self.grants {
            files::restrict(grants).context("cannot apply Landlock")?;
        }
        for filter in self.filters.iter().flatten() {
            seccompiler::apply_filter(filter).context("cannot apply seccomp")?;
        }
        std::env::set_current_dir(directory).with_context(|| format!("cannot enter {}", directory.display()))?;

        let mut command = Command::new(program);
        // Numeric libraries would start a thread for each of the host's cores, and so reach the limit.
        let cores = self.config.cpu_percent.get().div_ceil(100).to_string();
        command.args(arguments).env_clear().envs(ENVIRONMENT).env("OMP_NUM_THREADS", cores).envs(environment);
        let doors = self.doors.iter().flatten().map(File::try_clone).collect::<io::Result<Vec<_>>>()?;
        let limits = self.resource_limits();
        let submit_to_caps = move || {
            doors.iter().try_for_each(|mut door| door.write_all(b"0"))?;
            limits.iter().try_for_each(|&(resource, soft, hard)| {
                let (_, ceiling) = getrlimit(resource)?;
                Ok(setrlimit(resource, soft.min(ceiling), hard.min(ceiling))?)
            })
        };
        // SAFETY: between fork and exec the closure only makes system calls.
        #[expect(unsafe_code)]
        let child = unsafe { command.pre_exec(submit_to_caps) }.spawn();
        reap_until(child.with_context(|| format!("cannot run {program:?} in the sandbox"))?.id())
    }

    /// Each with its soft and its hard value.
    fn resource_limits(&self) -> Vec<(Resource, u64, u64)> {
        let mut limits = vec![(Resource::RLIMIT_CORE, 0, 0)];
        if self.doors.is_none() {
            let bytes = u64::from(self.config.memory_megabytes.get()) << 20;
            let processes = u64::from(self.config.processes.get()) + OWN_PROCESSES;
            let seconds = self.job.time_limit.as_secs().saturating_mul(self.config.cpu_percent.get().into()) / 100 + 1;
            limits.extend([
                // Not the address space, of which Node and Java reserve far more than they use.
                (Resource::RLIMIT_DATA, bytes, bytes),
                (Resource::RLIMIT_NPROC, processes, processes),
                // The soft limit sends a signal that names the cause.
                (Resource::RLIMIT_CPU, seconds, seconds + 1),
            ]);
        }
        limits
    }
}

/// nix's `wait` fails on a real-time signal, and loses the status.
fn reap_until(command: u32) -> anyhow::Result<Exit> {
    loop {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        #[expect(unsafe_code)]
        match nix::Error::result(unsafe { libc::wait(&raw mut status) }) {
            Ok(pid) if pid.cast_unsigned() != command => {}
            Ok(_) if libc::WIFSIGNALED(status) => return Ok(Exit::Signal(libc::WTERMSIG(status))),
            Ok(_) => return Ok(Exit::Code(libc::WEXITSTATUS(status))),
            Err(nix::Error::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}
