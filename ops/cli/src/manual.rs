//! What is made from the description of the command line: completions and manual pages.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Context as _;
use clap_complete::Shell;

pub(crate) fn print_completions(shell: Shell, mut command: clap::Command) -> io::Result<()> {
    // The generator panics if its reader goes away.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "chancery", &mut script);
    io::stdout().write_all(&script)
}

pub(crate) fn write_pages(folder: Option<&Path>, command: clap::Command) -> anyhow::Result<()> {
    // The pages are for every user, and not only for whoever writes them.
    let command = command.mut_arg("data", |data| data.default_value("~/.local/share/chancery"));
    let Some(folder) = folder else { return Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?) };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.with_context(|| format!("cannot write in {}", folder.display()))
}

#[cfg(test)]
mod tests;
