//! Artifacts: files that belong to a task, and the requests to `tools` that reach them.

use std::fmt;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ArtifactId, CallId, Code, Digest, PageRequest, Problem, SessionId, TaskId, Timestamp, perimeter::Labels, text,
};

pub const MAX_ARTIFACT_BYTES: usize = 64 << 20;
pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_ATTACHMENTS: usize = 100;
/// Ends the name of a tool's result that was too long for the model, after the tool's own.
pub const SET_ASIDE_SUFFIX: &str = "-result.txt";

/// Names a stored file. Its content never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub id: ArtifactId,
    /// A file's name, with no folder. A model or a person chose it, and it need not be unique.
    pub name: String,
    /// Such as `image/png`. It follows from the name's extension, and says nothing certain of the content.
    pub media_type: String,
    /// In bytes.
    pub size: u64,
    /// The SHA-256 of the content.
    pub digest: Digest,
    /// A session that holds it has them too.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl Artifact {
    /// Whether it looks like a tool's result that was too long for the model, and not like a file that was asked for.
    pub fn is_set_aside_result(&self) -> bool {
        self.name.ends_with(SET_ASIDE_SUFFIX) && self.size > 32 << 10
    }
}

/// How a model is told of it.
impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({}, {} bytes)", self.id, self.name, self.media_type, self.size)
    }
}

/// An artifact, as one task holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskArtifact {
    #[serde(flatten)]
    pub artifact: Artifact,
    pub task_id: TaskId,
    /// The call that made it, or null if a person attached it.
    pub call_id: Option<CallId>,
    pub created_at: Timestamp,
}

pub fn check_size(name: &str, size: u64) -> Result<(), Problem> {
    if size <= MAX_ARTIFACT_BYTES as u64 {
        return Ok(());
    }
    let name = text::preview(name, MAX_NAME_BYTES);
    Err(Problem::new(Code::TooLarge, format!("{name:?} is over the limit of 64 MiB for an artifact")))
}

/// The nearest name that is safe as one file's name, in a header and on one line.
pub fn file_name(wanted: &str) -> String {
    let is_unsafe = |character| matches!(character, '/' | '\\' | '\n' | '\t') || text::is_deceptive(character);
    let name = wanted.replace(is_unsafe, "_");
    // The end is kept, since it has the extension.
    let name = name.split_at(name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))).1.trim();
    if matches!(name, "" | "." | "..") { "unnamed".into() } else { name.into() }
}

/// Stores a person's file, for a task to attach. One that no task attaches is erased after a day.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UploadArtifact {
    /// The same on each retry of one request.
    pub ticket: String,
    pub name: String,
    pub content: Bytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// Gives a task these artifacts. Fails with `not_found`, and gives it none, unless the organisation has them all.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AttachArtifacts {
    pub session_id: SessionId,
    pub task_id: TaskId,
    pub ids: Vec<ArtifactId>,
    /// Only says what it would be given, for a task that may yet be refused.
    pub check_only: bool,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListArtifacts {
    pub task_id: Option<TaskId>,
    pub session_id: Option<SessionId>,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetArtifact {
    pub id: ArtifactId,
}

/// Reads content a piece at a time, so that each reply fits one message.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReadArtifact {
    pub id: ArtifactId,
    /// 0, or the `next` of the piece before.
    pub cursor: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Piece {
    pub content: Bytes,
    /// Where to read on, if the pieces so far are short of the artifact's size.
    pub next: u64,
}

/// Erases an artifact from every task that holds it. Erasing what is not there succeeds.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct DeleteArtifact {
    pub id: ArtifactId,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder_or_its_line() {
        for (wanted, given) in [
            ("Bericht März 2027 (final).pdf", "Bericht März 2027 (final).pdf"),
            ("../../etc/passwd", ".._.._etc_passwd"),
            ("C:\\notes\r\n\0.txt", "C:_notes___.txt"),
            ("photo\u{202e}gnp.exe", "photo_gnp.exe"),
            (" .. ", "unnamed"),
            ("", "unnamed"),
        ] {
            assert_eq!(file_name(wanted), given);
        }
        for lead in ["", "a", "ab"] {
            let name = file_name(&format!("{}{lead}.csv", "€".repeat(5000)));
            assert!(name.len() <= MAX_NAME_BYTES && name.ends_with(&format!("€{lead}.csv")), "{name}");
        }
    }
}
