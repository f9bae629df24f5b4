//! Turning a document into text. A parser can be made to loop, recurse or allocate without end, and only a process
//! can be stopped in the middle of that, so each document gets one of its own.

use std::{
    io::{self, BufRead as _, Read as _, Write as _},
    process::{ExitCode, Stdio},
    sync::Arc,
};

use anyhow::{Context as _, bail, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use outbound::Limits;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    process::Command,
    sync::Semaphore,
};

use crate::{
    content::{Content, Format},
    cutter::Extracts,
    html, pdf,
};

/// The argument with which the binary runs [`read_document`].
pub const READ_DOCUMENT: &str = "read-document";
const READERS_AT_ONCE: usize = 4;
/// The exit code of a reader that has written the reason in place of the text.
const EXPLAINED: u8 = 3;

#[derive(Clone)]
pub struct Reader {
    limits: Limits,
    turns: Arc<Semaphore>,
}

/// The first line of a reader's input. The document's bytes follow.
#[derive(Serialize, Deserialize)]
struct Job {
    content: Content,
    cpu_seconds: u64,
    wanted: Wanted,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Wanted {
    Text,
    Extracts,
}

impl Wanted {
    fn max_memory_bytes(self) -> u64 {
        match self {
            Self::Text => 512 << 20,
            Self::Extracts => 2048 << 20,
        }
    }
}

impl Reader {
    /// The limits are those of the text that it gives, and of its processor time.
    pub fn new(limits: Limits) -> Self {
        Self { limits, turns: Semaphore::new(READERS_AT_ONCE).into() }
    }

    /// Dropping the future kills the reader.
    pub async fn text_of(&self, content: Content) -> anyhow::Result<String> {
        if content.format() == Format::Other {
            return tokio::task::spawn_blocking(move || content.text()).await?;
        }
        self.read(content, Wanted::Text).await
    }

    /// There is at least one extract. An error completes "It cannot be read: …".
    pub async fn extracts_of(&self, content: Content) -> anyhow::Result<Extracts> {
        let read = tokio::time::timeout(self.limits.time, self.read(content, Wanted::Extracts)).await;
        let json = read.ok().with_context(|| format!("it takes more than {:?} to read", self.limits.time))??;
        Ok(tokio::task::spawn_blocking(move || serde_json::from_str(&json)).await??)
    }

    async fn read(&self, content: Content, wanted: Wanted) -> anyhow::Result<String> {
        let _turn = self.turns.acquire().await?;
        let mut child = command()?.spawn().context("cannot start a reader")?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("the reader has no pipes")?;
        let job = Job { content, cpu_seconds: self.limits.time.as_secs(), wanted };
        let head = format!("{}\n", serde_json::to_string(&job)?);
        // If the reader dies first, its status says more than the broken pipe.
        let _ = input.write_all(head.as_bytes()).await;
        let _ = input.write_all(&job.content.bytes).await;
        drop((input, job));

        let (mut text, max_bytes) = (Vec::new(), self.limits.bytes);
        output.take(max_bytes as u64 + 1).read_to_end(&mut text).await?;
        ensure!(text.len() <= max_bytes, "its text is larger than {} MiB", max_bytes >> 20);
        let text = String::from_utf8_lossy(&text).into_owned();
        match child.wait().await?.code() {
            Some(0) => Ok(text),
            Some(code) if code == i32::from(EXPLAINED) => bail!(text),
            _ => bail!(
                "it is damaged, nested too deeply, or takes more than {} MiB to read",
                wanted.max_memory_bytes() >> 20
            ),
        }
    }
}

fn command() -> io::Result<Command> {
    let mut command = kit::process::this_program()?;
    command.arg(READ_DOCUMENT).kill_on_drop(true);
    // The allocator would otherwise reserve a gigabyte before the limit is set.
    command.env_clear().env("MIMALLOC_ARENA_RESERVE", "32MiB");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    Ok(command)
}

/// The whole life of a reader's process: a document on standard input becomes text on standard output.
pub fn read_document() -> anyhow::Result<ExitCode> {
    let (mut input, mut head) = (io::stdin().lock(), String::new());
    input.read_line(&mut head)?;
    let Job { mut content, cpu_seconds, wanted } = serde_json::from_str(&head)?;
    input.read_to_end(&mut content.bytes)?;
    let confined = confine(cpu_seconds, wanted.max_memory_bytes()).context("cannot limit the reader");
    let read = confined.and_then(|()| match (wanted, content.format()) {
        (Wanted::Extracts, _) => Ok(serde_json::to_string(&Extracts::of(content)?)?),
        (Wanted::Text, Format::Pdf) => pdf::text(&content.bytes),
        (Wanted::Text, Format::Html | Format::Other) => html::markdown(content),
    });
    let (text, code) = read.map_or_else(|error| (format!("{error:#}"), EXPLAINED), |text| (text, 0));
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes()).and_then(|()| output.flush())?;
    Ok(code.into())
}

/// The limit on CPU time ends a reader whose service has died. With no descriptors, it can open no file or socket.
fn confine(cpu_seconds: u64, memory_bytes: u64) -> nix::Result<()> {
    let limits = [(Resource::RLIMIT_CPU, cpu_seconds), (Resource::RLIMIT_NOFILE, 0), (Resource::RLIMIT_CORE, 0)];
    let memory = cfg!(target_os = "linux").then_some((Resource::RLIMIT_DATA, memory_bytes));
    limits.into_iter().chain(memory).try_for_each(|(resource, limit)| {
        let limit = limit.min(getrlimit(resource)?.1);
        setrlimit(resource, limit, limit)
    })
}
