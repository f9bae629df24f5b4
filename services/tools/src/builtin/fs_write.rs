//! Creates or replaces a file.

use anyhow::{Context as _, ensure};
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    tools::Escalation,
};
use serde::Deserialize;

use crate::{
    files::{Files, MAX_FILE_BYTES, Place, Visit, is_missing, text, unified_diff},
    membrane::AdmittedCall,
    tool::{Plan, Tool},
};

pub(super) struct FsWrite(pub(super) Files);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    content: String,
}

impl Arguments {
    fn place<'a>(&self, visit: &Visit<'a>) -> anyhow::Result<Place<'a>> {
        ensure!(self.content.len() <= MAX_FILE_BYTES, "`content` is larger than {} MiB", MAX_FILE_BYTES >> 20);
        visit.locate_to_change(&self.path)
    }
}

fn size_of_text(text: &str) -> String {
    if text.len() == 1 { "1 byte".into() } else { format!("{} bytes", text.len()) }
}

impl Tool for FsWrite {
    type Arguments = Arguments;
    const NAME: &str = "fs_write";
    const DESCRIPTION: &str = "Create or overwrite a file.";
    const TIER: Tier = Tier::Write;
    const IDEMPOTENT: bool = true;

    fn escalations(&self) -> Vec<Escalation> {
        self.0.escalations()
    }

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        let work = self.0.look(move |visit| {
            let place = arguments.place(visit)?;
            let (name, size) = (&place.shown, size_of_text(&arguments.content));
            let (summary, old) = match visit.read(&place).map(text::read_whole) {
                Ok(Ok(old)) => (format!("Overwrite {name} with {size}"), Some(old)),
                Ok(Err(why)) => {
                    (format!("Overwrite {name} with {size}; what it holds is not shown, as {why}"), Some("".into()))
                }
                Err(error) if is_missing(&error) => (format!("Create {name} with {size}"), None),
                Err(error) => return Err(error.context(format!("cannot write {:?}", arguments.path))),
            };
            Ok(Plan { summary, diff: Some(unified_diff(name, old.as_deref(), &arguments.content)) })
        });
        work.await
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let admitted = call.clone();
        let work = self.0.visit(call.stop(), move |visit| {
            let Arguments { path, content } = &arguments;
            let written = visit.write(&admitted, &arguments.place(visit)?, content.as_bytes());
            written.with_context(|| format!("cannot write {path:?}"))?;
            Ok(format!("Wrote {} to {path}.", size_of_text(content)))
        });
        work.await.map(ToolOutput::report)
    }
}
