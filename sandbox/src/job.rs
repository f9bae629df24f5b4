//! What to run, and what it may see.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// The job's own scratch space, in memory and capped. It is also `HOME`.
pub const SCRATCH: &str = "/tmp";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The program, which is looked up in the job's `PATH`, and its arguments.
    pub command: Vec<String>,
    /// The working directory, as the job sees it. One under [`SCRATCH`] is created.
    pub directory: PathBuf,
    /// All that it sees besides the system directories. Private files in them are covered up.
    pub mounts: Vec<Mount>,
    /// Added to, or in place of, those that every job has, such as `PATH` and `HOME`. Nothing is inherited.
    pub environment: BTreeMap<String, String>,
    #[serde(with = "serde_bytes")]
    pub stdin: Vec<u8>,
    /// Whether it shares the host's network. Otherwise it has only a loopback of its own.
    pub network: bool,
    pub time_limit: Duration,
    /// Written before it starts, each at an absolute path under [`SCRATCH`]. They never touch the host's disk.
    pub inputs: Vec<File>,
    /// A folder under [`SCRATCH`], created empty, whose regular files come back in [`crate::Finished::outputs`].
    pub output_folder: Option<PathBuf>,
}

impl Job {
    /// Starts in [`SCRATCH`], with no mounts and no network.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>, time_limit: Duration) -> Self {
        Self {
            command: command.into_iter().map(Into::into).collect(),
            directory: SCRATCH.into(),
            mounts: Vec::new(),
            environment: BTreeMap::new(),
            stdin: Vec::new(),
            network: false,
            time_limit,
            inputs: Vec::new(),
            output_folder: None,
        }
    }
}

/// A file or folder of the host, and where the job sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl Mount {
    pub fn read_only(path: impl Into<PathBuf>) -> Self {
        let source = path.into();
        Self { target: source.clone(), source, writable: false }
    }

    pub fn writable(path: impl Into<PathBuf>) -> Self {
        Self { writable: true, ..Self::read_only(path) }
    }

    /// In place of the path that it has on the host.
    pub fn at(self, target: impl Into<PathBuf>) -> Self {
        Self { target: target.into(), ..self }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub path: PathBuf,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}
