//! How a job ended.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{File, Layer};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finished {
    pub exit: Exit,
    /// With `stderr`, at most `sandbox.output_megabytes`.
    #[serde(with = "serde_bytes")]
    pub stdout: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub stderr: Vec<u8>,
    /// What the sandbox stopped or refused, if anything. Its `Display` tells a model what to do about it.
    pub stopped: Option<Stop>,
    /// The layers that held.
    pub layers: Vec<Layer>,
    /// What the job left in its output folder, by path relative to that folder, in order.
    pub outputs: Vec<File>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0) && self.stopped.is_none()
    }

    /// The layers' names, for the receipt.
    pub fn confinement(&self) -> Vec<String> {
        self.layers.iter().map(Layer::to_string).collect()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(number) => match nix::sys::signal::Signal::try_from(number) {
                Ok(signal) => write!(f, "killed by {signal}"),
                Err(_) => write!(f, "killed by signal {number}"),
            },
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Stop {
    Cancelled,
    Time(Duration),
    Memory {
        megabytes: u32,
    },
    Processes(u32),
    Output {
        megabytes: u32,
    },
    Scratch {
        megabytes: u32,
    },
    /// How many were kept.
    OutputFiles(usize),
    /// Only under resource limits. A cgroup slows a job down instead.
    Cpu,
    Refused(Refusal),
}

/// A wall that a failed command seems to have met, going by what it printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    Path,
    Write,
    Network,
    Process,
    Privilege,
}

impl Refusal {
    fn advice(self) -> &'static str {
        match self {
            Self::Path => {
                "The sandbox shows only the working folders, /tmp and the system's programs. Other paths of the host \
                 cannot be reached, so ask for a file to be put in a working folder."
            }
            Self::Write => "The sandbox lets commands write only in the working folders and /tmp. Write there.",
            Self::Network => {
                "The sandbox has no network, and its localhost is not the host's. Use a web tool, or work with the \
                 files that are here."
            }
            Self::Process => {
                "The sandbox shows a command only its own processes. Those of the host and of earlier commands \
                 cannot be signalled."
            }
            Self::Privilege => {
                "The sandbox gives no privileges, and blocks system calls that mount, trace or make namespaces. \
                 Do the work without them."
            }
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cancelled => write!(f, "The command was cancelled, and may have done part of its work."),
            Self::Time(limit) => write!(
                f,
                "The command was stopped at the time limit of {limit:?}. Split the work into shorter steps, and do \
                 not wait for input or run a server."
            ),
            Self::Memory { megabytes } => write!(
                f,
                "The command reached the memory limit of {megabytes} MB. Work on the data in smaller pieces; files \
                 in /tmp count as memory."
            ),
            Self::Processes(limit) => {
                write!(f, "The command reached the limit of {limit} processes and threads. Run fewer at once.")
            }
            Self::Output { megabytes } => write!(
                f,
                "The command was stopped at the output limit of {megabytes} MB. Filter its output, or write it to \
                 a file and read a part."
            ),
            Self::Scratch { megabytes } => write!(
                f,
                "The command filled the scratch space in /tmp, which holds {megabytes} MB. Write less there, or \
                 delete files as you go."
            ),
            Self::OutputFiles(kept) => {
                write!(f, "Only {kept} of the output files were kept. Write fewer, or put them in one archive.")
            }
            Self::Cpu => write!(f, "The command used up its CPU time. Split the work into shorter steps."),
            Self::Refused(refusal) => f.write_str(refusal.advice()),
        }
    }
}
