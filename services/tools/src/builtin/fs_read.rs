//! Reads a text file, a page at a time.

use std::{io::Read, num::NonZeroU64};

use anyhow::{Context as _, bail, ensure};
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    perimeter::FileReach,
};
use serde::Deserialize;

use crate::{
    files::{
        Files,
        text::{Lines, NOT_TEXT},
    },
    membrane::AdmittedCall,
    output::{PAGE_BYTES, add_note},
    tool::{Plan, Tool},
};

pub(super) struct FsRead(pub(super) Files);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    /// First line, from 1
    offset: Option<NonZeroU64>,
    /// Number of lines
    limit: Option<NonZeroU64>,
    /// Only to go on with a line that was cut
    skip_bytes: Option<u64>,
}

impl Tool for FsRead {
    type Arguments = Arguments;
    const NAME: &str = "fs_read";
    const DESCRIPTION: &str = "Read a text file.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;
    const READS: FileReach = FileReach::Path;

    async fn preview(&self, arguments: Arguments) -> anyhow::Result<Plan> {
        let work = self.0.look(move |visit| {
            let place = visit.locate(&arguments.path)?;
            visit.read(&place).with_context(|| format!("cannot read {:?}", arguments.path))?;
            Ok(format!("Read {}", place.shown).into())
        });
        work.await
    }

    async fn run(&self, call: &AdmittedCall, arguments: Arguments) -> anyhow::Result<ToolOutput> {
        let work = self.0.visit(call.stop(), move |visit| {
            let page = visit.read(&visit.locate(&arguments.path)?).and_then(|file| page(file, &arguments));
            page.with_context(|| format!("cannot read {:?}", arguments.path))
        });
        work.await.map(ToolOutput::untrusted)
    }
}

fn page(file: impl Read, arguments: &Arguments) -> anyhow::Result<String> {
    let (first, skipped) = (arguments.offset.map_or(1, NonZeroU64::get), arguments.skip_bytes.unwrap_or(0));
    let mut lines = Lines::new(file)?;
    if lines.at_end()? {
        return Ok("[The file is empty.]".into());
    }
    for passed in 1..first {
        lines.skip_line()?;
        ensure!(!lines.at_end()?, "its last line is line {passed}");
    }
    ensure!(lines.skip_bytes(skipped)?, "line {first} has no more than {skipped} bytes");

    let mut page = String::new();
    let mut number = first;
    while !lines.at_end()? {
        if arguments.limit.is_some_and(|limit| number - first == limit.get()) {
            add_note(&mut page, &format!("More follows. To read on, call fs_read with offset={number}."));
            break;
        }
        let line = lines.next(PAGE_BYTES - page.len())?;
        if line.is_cut && number > first {
            add_note(&mut page, &format!("Cut at 64 KiB. To read on, call fs_read with offset={number}."));
            break;
        }
        let Some(text) = line.text else { bail!("line {number} is {NOT_TEXT}") };
        page.push_str(text);
        if line.is_cut {
            let next = format!("offset={number} and skip_bytes={}", skipped + text.len() as u64);
            add_note(&mut page, &format!("Cut at 64 KiB, inside a line. To read on, call fs_read with {next}."));
            break;
        }
        number += 1;
    }
    Ok(page)
}
