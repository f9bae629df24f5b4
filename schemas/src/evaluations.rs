//! Evaluations: prompts with assertions, run against a version of an agent or a skill. A subject is `@HANDLE`, or a
//! skill's name.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    ActorId, Digest, EvaluationId, PageRequest, Problem, TaskId, Timestamp, llm::Tally, money::Money,
    perimeter::Labels, text,
};

/// As JSON.
pub const MAX_SET_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EvaluationSet {
    /// The agent that answers a skill's cases. By default, `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// At most 100.
    pub cases: Vec<EvaluationCase>,
}

impl EvaluationSet {
    /// From TOML or JSON.
    pub fn from_text(file: &str) -> Result<Self, Problem> {
        let file = file.trim_start_matches('\u{feff}');
        let read = if file.trim_start().starts_with('{') {
            serde_json::from_str(file).map_err(|error| error.to_string())
        } else {
            toml::from_str(file).map_err(|error: toml::de::Error| {
                let line = error.span().map_or(1, |span| text::line_at(file, span.start));
                format!("line {line}: {}", error.message().trim())
            })
        };
        read.map_err(|cause| Problem::invalid(text::preview(&cause, 500)))
    }

    /// TOML, unless it holds a null, which only JSON can.
    pub fn to_text(&self) -> String {
        toml::to_string_pretty(self).unwrap_or_else(|_| format!("{:#}\n", serde_json::json!(self)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EvaluationCase {
    pub name: String,
    pub prompt: String,
    /// Of the task that it was made from.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<Recording>,
    /// With none, the task must only complete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<Assertion>,
}

/// What a call is answered with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    pub tool: String,
    /// Without them, any call of the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    pub text: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Assertion {
    /// Text in the answer, whatever its case.
    Contains(String),
    Lacks(String),
    /// A regular expression.
    Matches(String),
    /// The answer is JSON that matches this JSON Schema.
    Schema(Value),
    /// A tool's name or a glob. Subagents' calls count.
    Calls(String),
    NeverCalls(String),
    /// In US dollars. It fails if a price is unknown.
    MaxCost(Money),
    MaxTokens(u64),
    /// A statement about the answer, which a model judges.
    Judge(String),
}

named! {
    pub enum Grade { Running, Passed, Failed }
}

/// One case, on one version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub case: String,
    /// Null for a subject that has no versions.
    pub version: Option<u32>,
    pub task_id: TaskId,
    pub grade: Grade,
    pub failures: Vec<String>,
    pub spent: Tally,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evaluation {
    pub id: EvaluationId,
    pub subject: String,
    pub version: Option<u32>,
    /// The version that it is compared with.
    pub baseline: Option<u32>,
    /// Of the set, as it was.
    pub set_digest: Digest,
    /// Of `version` alone.
    pub grade: Grade,
    pub trials: Vec<Trial>,
    pub started_by: ActorId,
    pub created_at: Timestamp,
}

/// How one version has done.
pub struct Score {
    pub version: Option<u32>,
    pub passed: usize,
    pub cases: usize,
    pub spent: Tally,
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.version.map_or(Ok(()), |version| write!(f, "Version {version}: "))?;
        write!(f, "{} of {} passed, {} tokens", self.passed, self.cases, self.spent.tokens())?;
        self.spent.cost().map_or(Ok(()), |cost| write!(f, ", ${cost}"))
    }
}

impl Evaluation {
    /// Its version's, and then its baseline's.
    pub fn scores(&self) -> Vec<Score> {
        let score = |version| {
            let mut score = Score { version, passed: 0, cases: 0, spent: Tally::default() };
            for trial in self.trials.iter().filter(|trial| trial.version == version) {
                score.passed += usize::from(trial.grade == Grade::Passed);
                score.cases += 1;
                score.spent += trial.spent;
            }
            score
        };
        [self.version].into_iter().chain(self.baseline.map(Some)).map(score).collect()
    }

    /// `better` or `worse`, if the trial has ended otherwise than the baseline's of its case.
    pub fn shift(&self, trial: &Trial) -> Option<&'static str> {
        let before = self.trials.iter().find(|other| other.case == trial.case && other.version != self.version)?;
        match (before.grade, trial.grade) {
            (Grade::Failed, Grade::Passed) => Some("better"),
            (Grade::Passed, Grade::Failed) => Some("worse"),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetEvaluationSet {
    pub subject: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SaveEvaluationSet {
    pub subject: String,
    pub set: EvaluationSet,
}

/// Makes a case of a task: its prompt, its calls' results, and that it calls those tools. One of the same name is replaced.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AddEvaluationCase {
    pub subject: String,
    pub task_id: TaskId,
    pub name: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEvaluation {
    /// `@HANDLE`, or a skill's name.
    pub subject: String,
    /// By default, the latest, even if it is only staged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// A version to compare it with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct StartEvaluation {
    /// Chosen by the sender, so that a repeated request starts no second one.
    pub id: EvaluationId,
    pub evaluation: NewEvaluation,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GetEvaluation {
    pub id: EvaluationId,
}

/// Newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ListEvaluations {
    pub page: PageRequest,
}

/// What the context's rehearsal answers a call with.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FindRecording {
    pub tool: String,
    pub arguments: Value,
    /// The call cannot really run, so a result of its tool for other arguments will do.
    pub is_loose: bool,
}

/// Whether the latest evaluation of a version passed, on the set as it is now.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HasPassed {
    pub subject: String,
    pub version: u32,
}
