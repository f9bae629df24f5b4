//! Files whose change outlives the task: the agent's instructions, and Git's hooks and settings.
//! The gate sees only how a path is spelled, so a write that reaches one of them under a harmless name is refused.

use std::path::{Path, PathBuf};

use anyhow::bail;
use regex::Regex;
use schemas::{call::Tier, tools::Escalation};

use super::path::resolve;
use crate::instructions::{PERSONA_FILE, PROJECT_FILE};

pub(super) struct Sensitive(Vec<Class>);

struct Class {
    /// A pattern for any of its names.
    names: String,
    spelling: Regex,
    /// Any of these can be a link, which makes its target sensitive too.
    known: Vec<PathBuf>,
    reason: &'static str,
}

impl Class {
    fn new(known: Vec<PathBuf>, reason: &'static str) -> anyhow::Result<Self> {
        let names = known.iter().filter_map(|path| path.file_name());
        let names = names.map(|name| regex::escape(&name.to_string_lossy())).collect::<Vec<_>>().join("|");
        // Some file systems ignore case, and trailing dots and spaces.
        let spelling = Regex::new(&format!("(?i)(^|/)({names})[. ]*(/|$)"))?;
        Ok(Self { names, spelling, known, reason })
    }

    /// A path to `real` that the gate would raise, if `real` is of this class.
    fn telling_name(&self, real: &Path) -> Option<PathBuf> {
        if self.spelling.is_match(&real.to_string_lossy()) {
            return Some(real.into());
        }
        self.known.iter().filter(|known| known.is_symlink()).find_map(|known| {
            let rest = real.strip_prefix(resolve(known).ok()?).ok()?;
            Some(known.components().chain(rest.components()).collect())
        })
    }
}

impl Sensitive {
    pub(super) fn new(first_root: &Path, persona_file: Option<&Path>) -> anyhow::Result<Self> {
        let mut instructions = vec![first_root.join(PERSONA_FILE), first_root.join(PROJECT_FILE)];
        instructions.extend(persona_file.map(Into::into));
        Ok(Self(vec![
            Class::new(instructions, "changes the agent's own instructions")?,
            Class::new(vec![first_root.join(".git")], "changes Git's own files, which can make Git run commands")?,
        ]))
    }

    pub(super) fn escalations(&self) -> Vec<Escalation> {
        let escalation = |class: &Class| Escalation {
            argument: "path".into(),
            pattern: class.spelling.to_string(),
            tier: Tier::Destructive,
            reason: class.reason.into(),
        };
        self.0.iter().map(escalation).collect()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|class| (class.names.as_str(), class.reason))
    }

    pub(super) fn check_write(&self, spelled: &str, real: &Path) -> anyhow::Result<()> {
        for class in self.0.iter().filter(|class| !class.spelling.is_match(spelled)) {
            if let Some(name) = class.telling_name(real) {
                bail!("writing {spelled:?} {}; to ask for that, use the path {name:?}", class.reason);
            }
        }
        Ok(())
    }
}
