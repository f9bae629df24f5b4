//! An effect that is counted from outside: each run of one `fs_edit` call adds a line to a file.

use std::fs::File;

use schemas::receipts::{Effect, EffectStatus};
use serde_json::json;

use crate::{Builder, Installation, ModelRequest, Reply, call, eventually, say};

const FILE: &str = "tally.txt";
/// The ways in which a result says that its call surely had no effect.
const DID_NOT_RUN: [&str; 2] = ["says that it did not", "it is safe to make it again"];

/// A script that adds one line. As a careful model would, it calls again only when told that the call did not run.
pub fn add_a_line(request: &ModelRequest) -> Reply {
    match request.tool_results().last() {
        Some(result) if !DID_NOT_RUN.iter().any(|words| result.contains(words)) => say(result),
        _ => call("fs_edit", json!({"path": FILE, "old": "END", "new": "ran\nEND"})),
    }
}

impl Builder {
    /// An empty tally, and a model that adds a line to it in each task. The edit needs leave.
    pub fn tally(self) -> Self {
        self.file(FILE, "END").script(add_a_line)
    }
}

impl Installation {
    /// How many times the edit has taken effect.
    pub fn tally(&self) -> usize {
        self.read(FILE).matches("ran\n").count()
    }

    /// Keeps an edit of the tally running until the result is dropped.
    pub fn lock_tally(&self) -> File {
        let file = File::open(self.root().join(FILE)).expect("the tally exists");
        file.lock().expect("the tally can be locked");
        file
    }

    /// Waits until exactly one effect has this status.
    pub async fn effect(&self, status: EffectStatus) -> Effect {
        let probe = async || {
            let page = self.get(&format!("/v1/effects?status={status}")).await.json;
            serde_json::from_value::<[Effect; 1]>(page["items"].clone()).ok()
        };
        let [effect] = eventually(&format!("one {status} effect"), probe).await;
        effect
    }
}
