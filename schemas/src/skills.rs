//! Skills: folders of instructions, scripts and references, as the Agent Skills specification has them.

use std::collections::BTreeMap;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ActorId, Audience, Digest, PageRequest, SessionId, Timestamp,
    patterns::{any_matches, is_literal},
    perimeter::{Exposure, Labels},
};

pub const SKILL_FILE: &str = "SKILL.md";
/// In each root. Its `skills` folder is loaded, and no tool may change anything in it.
pub const AGENTS_FOLDER: &str = ".agents";
/// Where a command finds the files of the skill that its call names.
pub const SANDBOX_FOLDER: &str = "/tmp/skill";
pub const VIEW_TOOL: &str = "skill_view";
pub const READING_TOOLS: [&str; 3] = ["skills_list", VIEW_TOOL, "skill_file"];
pub const MAX_SKILL_BYTES: usize = 10 << 20;
pub const MAX_ARCHIVE_BYTES: usize = 64 << 20;

/// Contents, by path in the skill's folder.
pub type SkillFiles = BTreeMap<String, Bytes>;

named! {
    /// Of two skills with one name, the one from the earlier source is used.
    pub enum SkillSource { Root, DataDirectory, Stored, Bundled }
}

named! {
    pub enum SkillStatus {
        Ready,
        /// No version of it is promoted.
        Staged,
        /// Another source has one of that name.
        Shadowed,
        Unreadable,
    }
}

named! {
    pub enum Concern { Secret, Injection, HiddenCharacters, DownloadAndRun, DangerousCall, ArchiveEscape, Binary }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub source: SkillSource,
    pub status: SkillStatus,
    /// Why it is unreadable.
    pub reason: Option<String>,
    /// Where it departs from the specification.
    pub warnings: Vec<String>,
    /// Those that a session gets by reading it.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The rest is set on a stored one. This is the version that agents use.
    pub version: Option<u32>,
    /// A later one that has never been promoted. Only those who may read it are told.
    pub staged_version: Option<u32>,
    pub owner: Option<ActorId>,
    pub visibility: Option<Audience>,
}

/// What the scanner has found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ScanFinding {
    pub concern: Concern,
    pub path: String,
    /// From 1. Null for a whole file.
    pub line: Option<usize>,
    pub detail: String,
}

impl std::fmt::Display for ScanFinding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.path)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.detail)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SkillVersion {
    pub name: String,
    pub version: u32,
    /// Of every file's path and content.
    pub digest: Digest,
    pub description: String,
    pub warnings: Vec<String>,
    pub findings: Vec<ScanFinding>,
    pub staged_by: ActorId,
    /// The session in which a model wrote it.
    pub session_id: Option<SessionId>,
    /// What that session had read.
    #[serde(default, skip_serializing_if = "Exposure::is_empty")]
    pub exposure: Exposure,
    pub created_at: Timestamp,
    pub promoted_by: Option<ActorId>,
    /// The ring that it was last promoted to.
    pub promoted_to: Option<Audience>,
}

/// What a person reads before they promote a version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SkillReview {
    #[serde(flatten)]
    pub version: SkillVersion,
    /// The version in use, if that is another and the caller has promoted it, or it is the organisation's. Without it, the diff has every line.
    pub against: Option<u32>,
    /// A unified diff.
    pub diff: String,
}

/// In the order of their names. With a workspace in the context, its root counts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ListSkills {
    /// Names or globs. Without any, all.
    pub among: Vec<String>,
}

/// Replies with the part of a prompt that names the skills, which is empty if there are none.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct GetSkillIndex {
    pub among: Vec<String>,
    /// Of the model's window.
    pub context_tokens: Option<u64>,
}

/// The skill that the context's agents would use.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct OpenSkill {
    pub name: String,
    /// The one file that is wanted. Without it, all are.
    pub path: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenedSkill {
    pub skill: Skill,
    pub paths: Vec<String>,
    pub files: SkillFiles,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SkillDraft {
    Files {
        files: BTreeMap<String, String>,
    },
    /// Zip, tar or gzipped tar.
    Archive {
        content: Bytes,
        /// Picks one of several skills, by its folder.
        folder: Option<String>,
    },
    /// Writes one file of the latest version or, with no `content`, removes it.
    Edit {
        name: String,
        path: String,
        content: Option<String>,
    },
    /// A model drafts it from the request's session.
    Lesson {
        name: String,
        focus: Option<String>,
    },
}

/// Adds a version that no agent uses until a person promotes it. The files of the latest version add none.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StageSkill {
    /// The same on each retry of one request.
    pub ticket: String,
    pub draft: SkillDraft,
    pub session_id: Option<SessionId>,
    pub exposure: Exposure,
}

/// Newest first.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListSkillVersions {
    pub name: String,
    pub page: PageRequest,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReviewSkill {
    pub name: String,
    /// By default, the latest.
    pub version: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PromoteSkill {
    pub name: String,
    pub digest: Digest,
    pub visibility: Option<String>,
}

/// Moves the pointer to a version that has been promoted.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RollBackSkill {
    pub name: String,
    pub version: u32,
}

/// No agent uses it, and its versions stay.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RetireSkill {
    pub name: String,
}

/// What is shared with the whole organisation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SharedCatalogue {
    pub agents: Vec<crate::agents::Agent>,
    pub skills: Vec<Skill>,
}

/// An agent's own names and globs, held within those that its parent has. An empty list is all of them.
pub fn within(own: &[String], given: &[String]) -> Vec<String> {
    let is_given =
        |name: &&String| given.is_empty() || given.contains(name) || (is_literal(name) && any_matches(given, name));
    Some(Vec::from_iter(own.iter().filter(is_given).cloned()))
        .filter(|kept| !kept.is_empty())
        .unwrap_or_else(|| given.to_vec())
}
