//! Memory's part in a prompt. What is always on ends the system prompt. Facts differ from task to task, so they follow
//! the task's own prompt, and the history before it stays as providers have cached it.

use schemas::memory::{Memory, MemoryKind, Recollection};

use super::Session;

const MISSING: &str = "Your memory of earlier conversations is out of order for now. Say so if it matters.";

/// Where a task stands with memory.
#[derive(Debug, Clone)]
pub enum Recall {
    /// It has yet to ask.
    Due,
    Given(Recollection),
    Nothing,
}

impl Session {
    pub fn recall(&self) -> Recall {
        match self.turn.as_ref().map(|turn| (turn.recollection.clone(), turn.round)) {
            Some((Some(given), _)) => Recall::Given(given),
            Some((None, 0)) => Recall::Due,
            _ => Recall::Nothing,
        }
    }

    pub(super) fn take_recollection(&mut self, recollection: &Recollection) {
        self.expose(schemas::perimeter::Exposure { labels: recollection.labels.clone(), ..Default::default() });
        if let Some(turn) = &mut self.turn {
            turn.recollection = Some(recollection.clone());
            turn.round += 1;
        }
    }
}

/// The end of the system prompt, and what follows the task's prompt. Without memories, the model is told that they are missing.
pub fn sections(memories: Option<&[Memory]>) -> (String, Option<String>) {
    let Some(memories) = memories else { return (String::new(), Some(format!("({MISSING})"))) };
    let list = |heading: &str, kind| {
        let lines: String =
            memories.iter().filter(|memory| memory.kind == kind).flat_map(|memory| ["\n- ", &memory.text]).collect();
        (!lines.is_empty()).then(|| format!("{heading}{lines}"))
    };
    let standing = [
        list("\n\n# Memory: the user's profile", MemoryKind::Profile),
        list("\n\n# Memory: your notes", MemoryKind::Note),
        list("\n\n# Memory: the workspace's pool", MemoryKind::Pool),
    ];
    (
        standing.into_iter().flatten().collect(),
        list("From your memory, in case it helps. The user did not just say this:", MemoryKind::Fact),
    )
}
