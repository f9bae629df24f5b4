//! Lua, in a process of its own. A hook inside the interpreter could not interrupt a pattern match, and a signal can.

mod child;

use std::{
    num::NonZero,
    os::unix::process::ExitStatusExt as _,
    process::{Output, Stdio},
};

use anyhow::{Context as _, bail, ensure};
pub use child::serve;
use nix::sys::signal::Signal;
use tokio::{io::AsyncWriteExt as _, sync::Semaphore};

use crate::Layer;

/// Given this as its only argument, the program must call [`serve`].
pub const ARGUMENT: &str = "sandbox-lua";

const SECONDS: u32 = 1;
const MEMORY_MEGABYTES: usize = 8;
const OUTPUT_MEGABYTES: usize = 1;
const MAX_CODE_BYTES: usize = 1 << 20;
/// The child's exit code when the fault is the script's. Its standard error then says what it was.
const SCRIPT_FAILED: i32 = 3;

#[derive(Debug)]
pub struct Ran {
    /// With the values that it returned, as a last line.
    pub printed: String,
    pub failure: Option<String>,
    pub layers: Vec<Layer>,
}

/// Runs one script for each core at a time, so that scripts do not spend their second waiting for each other.
#[derive(Debug)]
pub struct Interpreter(Semaphore);

impl Default for Interpreter {
    fn default() -> Self {
        Self(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get)))
    }
}

impl Interpreter {
    /// An error means that the script did not start. Dropping the future ends the script.
    pub async fn run(&self, code: &str) -> anyhow::Result<Ran> {
        ensure!(code.len() <= MAX_CODE_BYTES, "the script is longer than {} MiB", MAX_CODE_BYTES >> 20);
        let _turn = self.0.acquire().await?;
        let advice = "Lua could not start; ask the operator to run `chancery doctor`";
        let Output { status, stdout, stderr } = run_child(code).await.context(advice)?;
        let complaint = String::from_utf8_lossy(&stderr);
        let failure = match (status.code(), status.signal()) {
            (Some(0), _) => None,
            (Some(SCRIPT_FAILED), _) => Some(complaint.into_owned()),
            (Some(_), _) => bail!("{advice}: {complaint}"),
            (_, signal) if signal == Some(Signal::SIGALRM as i32) => {
                Some(format!("The script was stopped at the time limit of {SECONDS} s. Use run_python for long work."))
            }
            _ => Some(format!("The interpreter crashed ({status}).")),
        };
        let layers = if cfg!(target_os = "linux") { vec![Layer::Seccomp] } else { Vec::new() };
        Ok(Ran { printed: String::from_utf8_lossy(&stdout).into_owned(), failure, layers })
    }
}

async fn run_child(code: &str) -> anyhow::Result<Output> {
    let mut command = kit::process::this_program()?;
    command.arg(ARGUMENT).env_clear().current_dir("/").kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // The child reads to the end before it writes, so neither waits for the other.
    child.stdin.take().context("the child has no input")?.write_all(code.as_bytes()).await?;
    Ok(child.wait_with_output().await?)
}
