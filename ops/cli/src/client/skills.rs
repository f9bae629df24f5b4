//! `chancery skills` and `chancery catalogue`.

mod source;

use anyhow::{Context as _, Result};
use schemas::{
    Digest, GroupId, SessionId,
    skills::{SharedCatalogue, Skill, SkillReview, SkillStatus, SkillVersion},
    text::escape_controls,
};
use serde_json::{Value, json};

use super::{
    Format,
    api::{Api, step},
    describe::field,
    screen::{BAD, BOLD, DIM, GOOD, WAITING, line, paint},
    table::{self, Cell},
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the skills from every source, with those that cannot be read
    List {
        /// As a task in this workspace has them
        #[arg(long)]
        workspace: Option<GroupId>,
    },
    /// Print a file of the skill that agents use
    Show {
        name: String,
        /// [default: SKILL.md]
        path: Option<String>,
    },
    /// Stage a version, which no agent uses until it is promoted
    Add {
        /// A folder, a zip or tar archive, or a git URL, which may end in #BRANCH or #TAG
        source: String,
        /// Which one, where the source holds several skills
        #[arg(long)]
        folder: Option<String>,
    },
    /// Have a model draft a skill from a session, and stage it
    Learn {
        name: String,
        session: SessionId,
        /// Which part of the session to learn
        #[arg(long)]
        focus: Option<String>,
    },
    /// Show a version's changes, the scanner's findings and its digest
    Review {
        name: String,
        /// [default: the latest]
        version: Option<u32>,
    },
    /// Have agents use the version that you have reviewed
    Promote {
        name: String,
        /// All 64 digits, as `review` prints them
        #[arg(value_parser = |typed: &str| typed.trim().parse::<Digest>().or(Err("a digest has 64 hexadecimal digits")))]
        digest: Digest,
        /// Who may use it: private, team:ID, workspace:ID or organisation [default: as it is, or private]
        #[arg(long, value_name = "RING")]
        visibility: Option<String>,
    },
    /// List a stored skill's versions
    Versions { name: String },
    /// Have agents use a version that was promoted before
    Rollback {
        name: String,
        /// [default: the last such version before the current one]
        version: Option<u32>,
    },
    /// Take a stored skill out of use. Its versions are kept
    Retire { name: String },
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    let path = |name: &str, rest: &str| format!("/v1/skills/{}{rest}", step(name));
    let versions = async |name: &str| api.list::<SkillVersion>(&path(name, "/versions"), &[], None).await;
    let staged = |version: SkillVersion| {
        format.print(&version, || {
            format!("{}It is staged. Read it with: {} skills review {}\n", about(&version), api.program, version.name)
        })
    };
    let skill: Skill = match action.unwrap_or(Action::List { workspace: None }) {
        Action::List { workspace } => {
            return list(
                &api.list("/v1/skills", &[("workspace", workspace.map(|id| id.to_string()))], None).await?,
                format,
            );
        }
        Action::Show { name, path: file } => {
            let shown: Value = api.get_with(&path(&name, ""), &[("path", file)]).await?;
            return format.print(&shown, || escape_controls(shown["text"].as_str().unwrap_or("It is not text.\n")));
        }
        Action::Add { source, folder } => {
            let archive = source::archive(&source, folder.as_deref())?;
            return staged(api.post_file("/v1/skill-archives", &[("folder", folder)], archive.into()).await?);
        }
        Action::Learn { name, session, focus } => {
            return staged(
                api.post("/v1/skill-drafts", &json!({"name": name, "session_id": session, "focus": focus})).await?,
            );
        }
        Action::Review { name, version } => {
            let review: SkillReview =
                api.get_with(&path(&name, "/review"), &[("version", version.map(|it| it.to_string()))]).await?;
            let SkillVersion { name, digest, .. } = &review.version;
            let command = format!("To use it: {} skills promote {name} {digest}\n", api.program);
            return format
                .print(&review, || format!("{}\n{}{command}", escape_controls(&review.diff), about(&review.version)));
        }
        Action::Versions { name } => {
            return table::print(
                &versions(&name).await?,
                format.json,
                "No versions.",
                ["VERSION", "STAGED", "BY", "PROMOTED BY", "FINDINGS", "DIGEST"],
                |it| {
                    let promoter = Cell::new(it.promoted_by.as_ref().map_or("", |person| person.as_str()));
                    [
                        Cell::number(it.version),
                        Cell::time(it.created_at),
                        Cell::new(&it.staged_by),
                        promoter,
                        Cell::number(it.findings.len()),
                        Cell::new(it.digest),
                    ]
                },
            );
        }
        Action::Promote { name, digest, visibility } => {
            api.post(&path(&name, "/promote"), &json!({"digest": digest, "visibility": visibility})).await?
        }
        Action::Rollback { name, version: Some(version) } => {
            api.post(&path(&name, "/rollback"), &json!({"version": version})).await?
        }
        Action::Rollback { name, version: None } => {
            let (all, skills) = (versions(&name).await?, api.list::<Skill>("/v1/skills", &[], None).await?);
            let current = skills
                .iter()
                .filter(|skill| all.iter().any(|it| it.name == skill.name))
                .find_map(|skill| skill.version);
            let earlier =
                all.iter().find(|it| it.promoted_by.is_some() && current.is_none_or(|current| it.version < current));
            api.post(
                &path(&name, "/rollback"),
                &json!({"version": earlier.context("no earlier version has been promoted")?.version}),
            )
            .await?
        }
        Action::Retire { name } => api.delete(&path(&name, "")).await?,
    };
    format.print(&skill, || match (skill.version, &skill.visibility) {
        (Some(version), Some(ring)) => format!("{} is at version {version}, seen by {}\n", skill.name, line(ring)),
        _ => format!("Retired {}\n", skill.name),
    })
}

fn list(skills: &[Skill], format: Format) -> Result<()> {
    table::print(skills, format.json, "No skills.", ["NAME", "STATUS", "SOURCE", "VERSION", "DESCRIPTION"], |skill| {
        let style = match skill.status {
            SkillStatus::Ready => GOOD,
            SkillStatus::Staged => WAITING,
            SkillStatus::Shadowed => DIM,
            SkillStatus::Unreadable => BAD,
        };
        let versions =
            skill.version.iter().map(u32::to_string).chain(skill.staged_version.map(|it| format!("{it} staged")));
        let words = skill.reason.as_ref().map_or_else(|| Cell::prose(&skill.description), Cell::new);
        [
            Cell::new(&skill.name),
            Cell::styled(style, skill.status),
            Cell::new(skill.source),
            Cell::new(versions.collect::<Vec<_>>().join(", ")),
            words,
        ]
    })?;
    for (name, warning) in
        skills.iter().filter(|_| !format.json).flat_map(|skill| skill.warnings.iter().map(|it| (&skill.name, it)))
    {
        super::screen::note(WAITING, line(format_args!("{name}: {warning}")));
    }
    Ok(())
}

fn about(version: &SkillVersion) -> String {
    let mut text = format!("{}\n", paint(BOLD, format_args!("Version {} of {}", version.version, version.name)));
    text += &field("digest", version.digest);
    text.extend(version.session_id.iter().map(|id| field("written in", id)));
    text.extend(
        version
            .exposure
            .untrusted
            .then(|| field("warning", paint(WAITING, "the session that wrote it had read untrusted content"))),
    );
    text.extend(version.warnings.iter().map(|warning| field("warning", paint(WAITING, line(warning)))));
    text.extend(version.findings.iter().map(|finding| field("finding", paint(BAD, line(finding)))));
    text.extend(version.findings.is_empty().then(|| field("findings", "none")));
    text
}

pub(super) async fn catalogue(format: Format, api: &Api) -> Result<()> {
    let shared: SharedCatalogue = api.get("/v1/catalogue").await?;
    if format.json {
        return format.print(&shared, String::new);
    }
    let agents =
        shared.agents.into_iter().map(|agent| (format!("@{}", agent.handle), agent.version, agent.description));
    let rows: Vec<_> = agents
        .chain(shared.skills.into_iter().map(|skill| (skill.name, skill.version.unwrap_or(0), skill.description)))
        .collect();
    table::print(
        &rows,
        false,
        "Nothing is shared with the whole organisation.",
        ["NAME", "VERSION", "DESCRIPTION"],
        |(name, version, words)| [Cell::new(name), Cell::number(version), Cell::prose(words)],
    )
}
