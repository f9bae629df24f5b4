//! The skills that one caller has, from every source.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use bus::Request;
use bytes::Bytes;
use schemas::{
    Context, Page, Problem,
    patterns::any_matches,
    skills::{ListSkills, OpenSkill, OpenedSkill, Skill, SkillStatus},
    text,
};

use crate::{
    Skills,
    folders::{self, Bundled},
    manifest::plain_name,
    off_thread,
    package::require_plain,
};

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) skill: Skill,
    pub(crate) content: Content,
}

#[derive(Clone)]
pub(crate) enum Content {
    Folder(PathBuf),
    Bundled(Bundled),
    /// The version that the skill points to.
    Stored,
}

pub(crate) async fn list(skills: Arc<Skills>, request: Request<ListSkills>) -> Result<Page<Skill>, Problem> {
    let entries = skills.entries(&request.context, &request.body.among).await?;
    Ok(Page::whole(entries.into_iter().map(|entry| entry.skill).collect()))
}

pub(crate) async fn open(skills: Arc<Skills>, request: Request<OpenSkill>) -> Result<OpenedSkill, Problem> {
    let OpenSkill { name, path } = request.body;
    skills.open(&request.context, &name, path.as_deref().map(require_plain).transpose()?).await
}

pub(crate) fn unknown(name: &str) -> Problem {
    Problem::not_found("skill", format_args!("{:?}", text::preview(name, 80)))
}

impl Skills {
    /// By name, and then by precedence.
    pub(crate) async fn entries(&self, context: &Context, among: &[String]) -> Result<Vec<Entry>, Problem> {
        // A caller names a workspace freely, and a task's was checked at its door.
        if context.access.is_some() && context.workspace.is_some() {
            self.clearances.of(context).await?;
        }
        let mut stored = self.store.of(context).skills().await?;
        if !stored.is_empty() {
            let circles = self.clearances.circles(context).await?;
            stored.retain(|record| record.is_seen_in(circles.as_deref()));
        }
        let mut entries = Vec::clone(&*self.folders.at(&context.place()).await?);
        entries.extend(stored.iter().map(|record| Entry { skill: record.shown_to(context), content: Content::Stored }));
        entries.sort_by(|one, other| (&one.skill.name, one.skill.source).cmp(&(&other.skill.name, other.skill.source)));
        if let Some(skill) = self.skill_on_trial(context).await? {
            let place = entries.partition_point(|entry| entry.skill.name < skill.name);
            entries.insert(place, Entry { skill, content: Content::Stored });
        }
        entries.retain(|entry| among.is_empty() || any_matches(among, &entry.skill.name));
        let mut taken = HashSet::new();
        for Entry { skill, .. } in &mut entries {
            if skill.status == SkillStatus::Ready && !taken.insert(skill.name.clone()) {
                skill.status = SkillStatus::Shadowed;
            }
        }
        Ok(entries)
    }

    pub(crate) async fn open(
        &self,
        context: &Context,
        name: &str,
        path: Option<String>,
    ) -> Result<OpenedSkill, Problem> {
        let (entries, name) = (self.entries(context, &[]).await?, plain_name(name));
        let is_it = |entry: &Entry| entry.skill.name == name && entry.skill.status == SkillStatus::Ready;
        let Entry { skill, content } = entries.into_iter().find(is_it).ok_or_else(|| unknown(&name))?;
        let wanted = path.clone();
        let (paths, files) = match content {
            Content::Folder(folder) => off_thread(move || folders::read(&folder, wanted.as_deref())).await?,
            Content::Stored => {
                let (shelf, version) = (self.store.of(context), skill.version.unwrap_or_default());
                (shelf.paths(&name, version).await?, shelf.files(&name, version, wanted.as_deref()).await?)
            }
            Content::Bundled(all) => {
                let chosen = all.iter().filter(|(path, _)| wanted.as_ref().is_none_or(|wanted| wanted == path));
                let files = chosen.map(|&(path, text)| (path.into(), Bytes::from(text))).collect();
                (all.iter().map(|&(path, _)| path.into()).collect(), files)
            }
        };
        match path.filter(|_| files.is_empty()) {
            Some(path) => Err(Problem::not_found("file", format_args!("{path:?} in the skill {name}"))),
            None => Ok(OpenedSkill { skill, paths, files }),
        }
    }
}
