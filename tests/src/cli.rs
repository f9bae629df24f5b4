//! Running commands to their end.

use std::{fs, process::Stdio};

use serde_json::Value;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{Installation, within};

#[derive(Debug, Clone)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Requires exit code 0, and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Requires exit code 0 and JSON on the standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"))
    }
}

/// Runs any command with `input` on its standard input.
pub async fn run(command: &mut Command, input: &[u8]) -> Output {
    let program = format!("{:?}", command.as_std().get_program());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let mut stdin = child.stdin.take().expect("piped above");
    // A command may end without reading its input.
    let feed = async move { drop(stdin.write_all(input).await) };
    let ((), output) = within(&program, futures::future::join(feed, child.wait_with_output())).await;
    let output = output.expect("the command is our child");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// What an auditor is given.
#[derive(Debug, Clone)]
pub struct Export {
    /// The output of `chancery receipts export`.
    pub receipts: String,
    /// The output of `chancery receipts keys`.
    pub keys: String,
}

impl Export {
    pub fn lines(&self) -> Vec<Value> {
        self.receipts.lines().map(|line| serde_json::from_str(line).expect("an export is JSON Lines")).collect()
    }

    /// Runs `chancery receipts verify`, away from any installation.
    pub async fn verify(&self) -> Output {
        let desk = tempfile::tempdir().expect("a temporary directory");
        for (name, text) in [("receipts.jsonl", &self.receipts), ("keys.json", &self.keys)] {
            fs::write(desk.path().join(name), text).expect("the directory is writable");
        }
        let mut command = Command::new(crate::binary());
        command.args(["receipts", "verify", "receipts.jsonl", "--trust", "keys.json"]);
        run(command.current_dir(&desk).env_clear().env("HOME", desk.path()), b"").await
    }
}

impl Installation {
    /// Runs `chancery ARGS`. For input or other variables, pass [`Self::command`] to [`run`].
    pub async fn cli(&self, args: &[&str]) -> Output {
        run(&mut self.command(args), b"").await
    }

    pub async fn export(&self) -> Export {
        let receipts = self.cli(&["receipts", "export"]).await.ok();
        Export { receipts, keys: self.cli(&["receipts", "keys"]).await.ok() }
    }

    /// Exports the receipts, and requires that they verify.
    pub async fn verified_export(&self) -> Export {
        let export = self.export().await;
        export.verify().await.ok();
        export
    }
}
