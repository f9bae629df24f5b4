//! The files that go into the agent's prompt.

use std::{
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use anyhow::Context as _;
use bus::Request;
use schemas::{
    Problem,
    text::prefix,
    tools::{GetInstructions, InstructionFile, Instructions, MAX_INSTRUCTION_BYTES},
};

use crate::{
    Tools,
    files::{Files, MAX_FILE_BYTES, is_missing, text},
};

pub(crate) const PERSONA_FILE: &str = "SOUL.md";
pub(crate) const PROJECT_FILE: &str = "AGENTS.md";
/// Enough to fill the limit even if every second byte is the CR of a CRLF.
const READ_BYTES: u64 = 2 * MAX_INSTRUCTION_BYTES as u64 + 16;

pub(crate) async fn get(tools: Arc<Tools>, request: Request<GetInstructions>) -> Result<Instructions, Problem> {
    let there = tools.places.at(request.context.place()).await?;
    load(&there.files, there.persona_file.as_deref()).await.map_err(Problem::internal)
}

pub(crate) async fn load(files: &Files, persona_file: Option<&Path>) -> anyhow::Result<Instructions> {
    let persona_file = persona_file.map(Path::to_owned);
    let work = files.look(move |visit| {
        let from_root = |name| match visit.locate(name).and_then(|place| visit.read(&place)) {
            Err(error) if is_missing(&error) => None,
            opened => Some(read_or_explain(name, opened)),
        };
        let persona = match persona_file {
            Some(path) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                Some(read_or_explain(&name, visit.read_configured(&path)))
            }
            None => from_root(PERSONA_FILE),
        };
        Ok(Instructions { persona, project: from_root(PROJECT_FILE), workspace: None })
    });
    work.await
}

/// A bad file neither fails every task nor vanishes unnoticed: the model is told, and can tell the user.
fn read_or_explain(name: &str, opened: anyhow::Result<impl Read>) -> InstructionFile {
    let (text, cut_from_bytes) = opened.and_then(read).unwrap_or_else(|error| {
        tracing::warn!("cannot read {name}: {error:#}");
        (format!("[{name} was not loaded, so tell the user: {error:#}]"), None)
    });
    InstructionFile { name: name.into(), text, cut_from_bytes }
}

fn read(mut file: impl Read) -> anyhow::Result<(String, Option<u64>)> {
    let mut start = Vec::new();
    file.by_ref().take(READ_BYTES).read_to_end(&mut start)?;
    let rest = io::copy(&mut file.take(MAX_FILE_BYTES as u64), &mut io::sink())?;
    anyhow::ensure!(rest < MAX_FILE_BYTES as u64, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
    let decoded = if rest > 0 { text::decode_start(&start) } else { text::decode(&start) };
    let whole = text::clean(decoded.with_context(|| format!("it is {}", text::NOT_TEXT))?);
    let kept = prefix(&whole, MAX_INSTRUCTION_BYTES);
    Ok((kept.into(), (kept.len() < whole.len()).then_some(start.len() as u64 + rest)))
}
