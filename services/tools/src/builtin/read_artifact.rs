//! Reads a text or a PDF that is an artifact, a page at a time.

use anyhow::{Context as _, ensure};
use documents::{Content, Reader};
use schemars::JsonSchema;
use schemas::{
    Code,
    call::{Tier, ToolOutput},
    text,
};
use serde::Deserialize;

use crate::{
    artifacts::Artifacts,
    membrane::AdmittedCall,
    output::add_note,
    tool::{Plan, Tool},
};

/// Half of what a result may hold, since a model that pages reads many.
const PAGE_BYTES: usize = 32 << 10;

pub(super) struct ReadArtifact(pub(super) Artifacts, pub(super) Reader);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    /// Id or name
    artifact: String,
    /// In bytes
    offset: Option<usize>,
}

impl Tool for ReadArtifact {
    type Arguments = Arguments;
    const NAME: &str = "read_artifact";
    const DESCRIPTION: &str = "Read an attached file or a saved result.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        Ok(format!("Read the artifact {}", arguments.artifact).into())
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        call.stop().run_until_cancelled(self.read(call, arguments)).await.context("nothing was read")?
    }
}

impl ReadArtifact {
    async fn read(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let (artifact, mut content) = match self.0.read(call, &arguments.artifact).await {
            // Compaction can lose an id, and there is no other way to learn it again.
            Err(unknown) if unknown.code == Code::NotFound => {
                let known: String = self.0.list(call).await?.iter().map(|one| format!("\nIt has {one}")).collect();
                return Ok(ToolOutput { is_error: true, ..ToolOutput::untrusted(format!("{unknown}{known}")) });
            }
            read => read?,
        };
        let unreadable = || format!("cannot read {}", artifact.id);
        if artifact.media_type == "application/pdf" || content.starts_with(b"%PDF-") {
            match self.1.text_of(Content::pdf(content.into())).await.with_context(unreadable) {
                Ok(text) => content = text.into(),
                // A parser's message can quote the file.
                Err(error) => return Ok(ToolOutput { is_error: true, ..ToolOutput::untrusted(format!("{error:#}")) }),
            }
        }
        Ok(ToolOutput::untrusted(page(&content, arguments.offset.unwrap_or(0)).with_context(unreadable)?))
    }
}

fn page(content: &[u8], offset: usize) -> anyhow::Result<String> {
    let whole = str::from_utf8(content).ok().context("it is not UTF-8 text or a PDF; open it with run_python")?;
    if whole.is_empty() {
        return Ok("[The artifact is empty.]".into());
    }
    ensure!(offset < whole.len(), "it has only {} bytes", whole.len());
    let (before, rest) = whole.split_at(whole.floor_char_boundary(offset));
    let shown = text::prefix(rest, PAGE_BYTES);
    let mut page = if before.is_empty() { shown.trim_start_matches('\u{feff}') } else { shown }.replace("\r\n", "\n");
    if shown.len() < rest.len() {
        let (next, size) = (before.len() + shown.len(), whole.len());
        add_note(&mut page, &format!("It has {size} bytes. To read on, call read_artifact with offset={next}."));
    }
    Ok(page)
}
