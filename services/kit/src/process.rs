//! Starting the binary again, as a service or as a helper.

use std::io;

use tokio::process::Command;

/// A command that runs this very build, even after an upgrade has replaced its file.
pub fn this_program() -> io::Result<Command> {
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(program);
    command.arg0("chancery");
    Ok(command)
}
