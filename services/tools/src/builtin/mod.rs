//! The built-in tools. A new one is a module here and a line in [`toolbox`].

mod fs_edit;
mod fs_glob;
mod fs_grep;
mod fs_list;
mod fs_read;
mod fs_write;

use crate::{files::Files, toolbox::Toolbox};

/// Models are offered the tools in this order. Add to its end, so that providers' prompt caches stay warm.
pub(crate) fn toolbox(files: &Files) -> anyhow::Result<Toolbox> {
    let mut toolbox = Toolbox::new(files.roots()[0].to_string_lossy().into());
    toolbox.register(fs_read::FsRead(files.clone()))?;
    toolbox.register(fs_list::FsList(files.clone()))?;
    toolbox.register(fs_glob::FsGlob(files.clone()))?;
    toolbox.register(fs_grep::FsGrep(files.clone()))?;
    toolbox.register(fs_write::FsWrite(files.clone()))?;
    toolbox.register(fs_edit::FsEdit(files.clone()))?;
    Ok(toolbox)
}
