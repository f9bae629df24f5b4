//! Reads an answer from the terminal, in a way that can be abandoned at any moment.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    os::fd::AsFd,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        select::{FdSet, select},
        termios::{FlushArg, tcflush},
        time::TimeVal,
    },
};
use tokio::{sync::mpsc, time::sleep};

use super::screen;

/// Time for someone who was typing to notice a question, before their keys count.
const SETTLE: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(25);

/// The lines of standard input. A thread of its own reads them, since a read that the runtime owned would keep the
/// program from ending.
pub(super) fn input_lines() -> mpsc::Receiver<String> {
    let (reader, lines) = mpsc::channel(16);
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| reader.blocking_send(line))
    });
    lines
}

pub(super) struct Keyboard(File);

impl Keyboard {
    /// Standard input, if a person is at it and can see standard error.
    pub(super) fn on_stdin() -> Option<Self> {
        let attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        attended.then(|| io::stdin().as_fd().try_clone_to_owned().ok())?.map(|fd| Self(fd.into()))
    }

    /// The controlling terminal, for when standard input carried the prompt.
    pub(super) fn on_terminal() -> Option<Self> {
        io::stderr().is_terminal().then(|| File::open("/dev/tty").ok())?.map(Self)
    }

    /// Reads a line that was typed after `prompt` appeared. `None` is the end of input.
    pub(super) async fn ask(&self, prompt: &str) -> io::Result<Option<String>> {
        sleep(SETTLE).await;
        self.discard()?;
        screen::tell(prompt);
        // A blocked read could not be called off, and would take the next line from whoever reads after us.
        while !self.has_line()? {
            sleep(POLL).await;
        }
        self.read_line()
    }

    /// As [`Self::ask`], with any further lines that were pasted along with the first.
    pub(super) async fn ask_text(&self, prompt: &str) -> io::Result<Option<String>> {
        let Some(mut text) = self.ask(prompt).await? else { return Ok(None) };
        sleep(POLL).await;
        while self.has_line()?
            && let Some(more) = self.read_line()?
        {
            text += &more;
        }
        Ok(Some(text))
    }

    fn read_line(&self) -> io::Result<Option<String>> {
        let mut typed = [0; 4096];
        let length = (&self.0).read(&mut typed)?;
        Ok((length > 0).then(|| String::from_utf8_lossy(&typed[..length]).into_owned()))
    }

    /// Forgets whatever has been typed and not yet read.
    pub(super) fn discard(&self) -> io::Result<()> {
        Ok(tcflush(&self.0, FlushArg::TCIFLUSH)?)
    }

    fn has_line(&self) -> io::Result<bool> {
        let mut readable = FdSet::new();
        readable.insert(self.0.as_fd());
        match select(None, &mut readable, None, None, &mut TimeVal::new(0, 0)) {
            Err(Errno::EINTR) => Ok(false),
            ready => Ok(ready? > 0),
        }
    }
}
