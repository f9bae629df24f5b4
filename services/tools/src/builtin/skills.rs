//! The tools that the `skills` service carries out.

use std::{path::Path, time::Duration};

use anyhow::{Context as _, ensure};
use bus::Bus;
use sandbox::{File, Job};
use schemars::JsonSchema;
use schemas::{
    call::{Tier, ToolOutput},
    patterns::any_matches,
    skills::{
        ListSkills, OpenSkill, OpenedSkill, SANDBOX_FOLDER, SKILL_FILE, SkillDraft, SkillStatus, StageSkill, VIEW_TOOL,
    },
    text,
};
use serde::Deserialize;

use super::ask;
use crate::{
    files::unified_diff,
    membrane::AdmittedCall,
    output::add_note,
    tool::{Plan, Tool},
};

pub(super) struct SkillsList(pub(super) Bus);
pub(super) struct SkillView(pub(super) Bus);
pub(super) struct SkillFile(pub(super) Bus);
pub(super) struct SkillManage(pub(super) Bus);
pub(super) struct Learn(pub(super) Bus);

async fn open(bus: &Bus, call: &AdmittedCall, name: String, path: Option<String>) -> anyhow::Result<OpenedSkill> {
    let (given, name) = (&call.perimeter().skills, name.trim().to_lowercase());
    ensure!(given.is_empty() || any_matches(given, &name), "this agent has only the skills {}", given.join(", "));
    let opened = ask(bus, call, &OpenSkill { name, path }).await?;
    call.perimeter().note_read(&opened.skill.labels);
    Ok(opened)
}

/// Gives a job a copy of a skill's files.
pub(super) async fn equip(bus: Option<&Bus>, call: &AdmittedCall, name: String, job: &mut Job) -> anyhow::Result<()> {
    let judged = call.perimeter().labels();
    let OpenedSkill { skill, files, .. } = open(bus.context("there are no skills here")?, call, name, None).await?;
    // The gate has weighed the call without the skill's labels.
    ensure!(
        !job.network || skill.labels.is_subset(&judged),
        "the skill is labelled; read it with skill_view before you use it with the network"
    );
    job.inputs.extend(
        files.into_iter().map(|(path, bytes)| File { path: Path::new(SANDBOX_FOLDER).join(path), bytes: bytes.into() }),
    );
    Ok(())
}

fn text_of(opened: &OpenedSkill) -> anyhow::Result<String> {
    let bytes = opened.files.values().next().context("the file is missing")?;
    Ok(str::from_utf8(bytes).ok().context("it is not text; a script that you run with the skill can read it")?.into())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

impl Tool for SkillsList {
    type Arguments = Nothing;

    const NAME: &str = "skills_list";
    const DESCRIPTION: &str = "List every skill.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, _: Nothing) -> anyhow::Result<Plan> {
        Ok(String::from("List the skills").into())
    }

    async fn run(&self, call: &AdmittedCall, _: Nothing) -> anyhow::Result<ToolOutput> {
        let all = ask(&self.0, call, &ListSkills { among: call.perimeter().skills.clone() }).await?.items;
        let ready = all.iter().filter(|skill| skill.status == SkillStatus::Ready);
        let ready = ready.inspect(|skill| call.perimeter().note_read(&skill.labels));
        let lines: String = ready.map(|skill| format!("- {}: {}\n", skill.name, skill.description)).collect();
        Ok(ToolOutput::report(if lines.is_empty() { "There are no skills.".into() } else { lines }))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Named {
    name: String,
}

impl Tool for SkillView {
    type Arguments = Named;

    const NAME: &str = VIEW_TOOL;
    const DESCRIPTION: &str = "Read a skill's instructions.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, Named { name }: Named) -> anyhow::Result<Plan> {
        Ok(format!("Read the skill {name}").into())
    }

    /// A person has put it in a folder or promoted it, so it is to be followed.
    async fn run(&self, call: &AdmittedCall, Named { name }: Named) -> anyhow::Result<ToolOutput> {
        let opened = open(&self.0, call, name, Some(SKILL_FILE.into())).await?;
        let (mut shown, others) = (text_of(&opened)?, opened.paths.iter().filter(|path| *path != SKILL_FILE));
        let others = Vec::from_iter(others.map(String::as_str)).join(", ");
        if !others.is_empty() {
            let note = format!(
                "Its other files: {}. skill_file reads one. Given `skill`, shell and run_python have them in \
                 {SANDBOX_FOLDER}; start a script with its interpreter.",
                text::preview(&others, 4000)
            );
            add_note(&mut shown, &note);
        }
        Ok(ToolOutput::report(shown))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Part {
    name: String,
    path: String,
}

impl Tool for SkillFile {
    type Arguments = Part;

    const NAME: &str = "skill_file";
    const DESCRIPTION: &str = "Read a file of a skill.";
    const TIER: Tier = Tier::Read;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, Part { name, path }: Part) -> anyhow::Result<Plan> {
        Ok(format!("Read {path} of the skill {name}").into())
    }

    async fn run(&self, call: &AdmittedCall, Part { name, path }: Part) -> anyhow::Result<ToolOutput> {
        text_of(&open(&self.0, call, name, Some(path)).await?).map(ToolOutput::report)
    }
}

async fn stage(bus: &Bus, call: &AdmittedCall, draft: SkillDraft) -> anyhow::Result<ToolOutput> {
    let (session_id, exposure) = (Some(call.session_id().clone()), call.perimeter().exposure());
    let staged = ask(bus, call, &StageSkill { ticket: call.id().to_string(), draft, session_id, exposure }).await?;
    let remarks = staged.warnings.iter().cloned().chain(staged.findings.iter().map(ToString::to_string));
    Ok(ToolOutput::report(format!(
        "Version {} of {} is staged. No agent uses it until a person promotes it.{}",
        staged.version,
        staged.name,
        remarks.map(|remark| format!("\n- {remark}")).collect::<String>()
    )))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    name: String,
    /// Default: SKILL.md
    path: Option<String>,
    /// Without it, the file is removed
    content: Option<String>,
}

impl Tool for SkillManage {
    type Arguments = Edit;

    const NAME: &str = "skill_manage";
    const DESCRIPTION: &str = "Write a file of a skill, for a person to review.";
    const TIER: Tier = Tier::Write;
    const IDEMPOTENT: bool = true;

    async fn preview(&self, Edit { name, path, content }: Edit) -> anyhow::Result<Plan> {
        let (path, how) = (path.unwrap_or(SKILL_FILE.into()), if content.is_some() { "with a new" } else { "without" });
        let diff = content.map(|content| unified_diff(&path, None, &content));
        Ok(Plan { summary: format!("Stage a version of the skill {name} {how} {path}"), diff })
    }

    async fn run(&self, call: &AdmittedCall, Edit { name, path, content }: Edit) -> anyhow::Result<ToolOutput> {
        stage(&self.0, call, SkillDraft::Edit { name, path: path.unwrap_or(SKILL_FILE.into()), content }).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Lesson {
    name: String,
    focus: Option<String>,
}

impl Tool for Learn {
    type Arguments = Lesson;

    const NAME: &str = "learn";
    const DESCRIPTION: &str = "Draft a skill from this session, for a person to review.";
    const TIER: Tier = Tier::Write;
    const IDEMPOTENT: bool = true;

    fn time_limit(&self) -> Option<Duration> {
        Some(Duration::from_mins(5))
    }

    async fn preview(&self, Lesson { name, .. }: Lesson) -> anyhow::Result<Plan> {
        Ok(format!("Draft the skill {name} from this session, and stage it").into())
    }

    async fn run(&self, call: &AdmittedCall, Lesson { name, focus }: Lesson) -> anyhow::Result<ToolOutput> {
        stage(&self.0, call, SkillDraft::Lesson { name, focus }).await
    }
}
