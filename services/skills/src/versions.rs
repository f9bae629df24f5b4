//! Staging, reviewing, promoting, rolling back and retiring stored skills.

use std::sync::Arc;

use bus::Request;
use guard::Candidate;
use schemas::{
    Audience, Code, Context, Page, Problem, Timestamp,
    access::Right,
    skills::{
        ListSkillVersions, PromoteSkill, RetireSkill, ReviewSkill, RollBackSkill, SKILL_FILE, Skill, SkillDraft,
        SkillFiles, SkillReview, SkillVersion, StageSkill,
    },
};

use crate::{
    Skills, archive,
    library::unknown,
    manifest::plain_name,
    off_thread,
    package::{self, Package, require_plain},
    store::{Change, Record},
};

pub(crate) async fn stage(skills: Arc<Skills>, request: Request<StageSkill>) -> Result<SkillVersion, Problem> {
    let (context, StageSkill { ticket, draft, session_id, mut exposure }) = (&request.context, request.body);
    let shelf = skills.store.of(context);
    if let Some(earlier) = shelf.staged_under(&ticket).await? {
        return Ok(earlier);
    }
    let mut base = None;
    let package = match draft {
        SkillDraft::Archive { content, folder } => {
            off_thread(move || archive::unpack(&content, folder.as_deref())).await?
        }
        SkillDraft::Files { files } => {
            let files = files.into_iter().map(|(path, text)| Ok((require_plain(&path)?, text.into())));
            pack(files.collect::<Result<_, Problem>>()?, None).await?
        }
        SkillDraft::Edit { name, path, content } => {
            let (name, path) = (plain_name(&name), require_plain(&path)?);
            let (latest, mut files) = skills.latest_files(context, &name).await?;
            base = Some(latest.as_ref().map(|latest| latest.version));
            if let Some(latest) = latest {
                exposure.labels.extend(latest.exposure.labels);
                exposure.untrusted |= latest.exposure.untrusted;
            }
            match content {
                Some(text) => files.insert(path, text.into()),
                None => files.remove(&path),
            };
            pack(files, Some(name)).await?
        }
        SkillDraft::Lesson { name, focus } => {
            let name = plain_name(&name);
            require_own_name(context, shelf.record(&name).await?.as_ref())?;
            let text = skills.draft_lesson(context, session_id.clone(), (&name, focus), &mut exposure).await?;
            pack([(SKILL_FILE.into(), text.into())].into(), Some(name)).await?
        }
    };
    let Package { manifest, files, digest, findings } = package;
    let mut change = shelf.change().await?;
    let before = change.record(&manifest.name).await?;
    require_own_name(context, before.as_ref())?;
    let latest = before.as_ref().map(|record| &record.latest);
    if let Some(same) = latest.filter(|latest| latest.digest == digest) {
        return Ok(same.clone());
    }
    if base.is_some_and(|base| base != latest.map(|latest| latest.version)) {
        return Err(Problem::unavailable("another edit of the skill came first"));
    }
    let version = SkillVersion {
        name: manifest.name,
        version: latest.map_or(1, |latest| latest.version + 1),
        digest,
        description: manifest.description,
        warnings: manifest.warnings,
        findings,
        staged_by: context.actor.clone(),
        session_id,
        exposure,
        created_at: Timestamp::now(),
        promoted_by: None,
        promoted_to: None,
    };
    change.add_version(&version, &ticket, &files).await?;
    let (owner, latest) = (context.actor.clone(), version.clone());
    let fresh = Record { visibility: Audience::private(&owner), owner, current: None, latest };
    let record = before.map_or(fresh, |before| Record { latest: version.clone(), ..before });
    skills.conclude(change, "skill_staged", &record, &version).await.map(|()| version)
}

async fn pack(files: SkillFiles, name: Option<String>) -> Result<Package, Problem> {
    let folder = name.clone();
    let package = off_thread(move || Package::new(files, folder.as_deref(), Vec::new())).await?;
    match name.filter(|name| *name != package.manifest.name) {
        Some(name) => Err(Problem::invalid(format!("the `name` in SKILL.md must be {name}"))),
        None => Ok(package),
    }
}

pub(crate) async fn list(
    skills: Arc<Skills>,
    request: Request<ListSkillVersions>,
) -> Result<Page<SkillVersion>, Problem> {
    let record = skills.readable(&request.context, &request.body.name).await?;
    skills.store.of(&request.context).versions(record.name(), &request.body.page).await
}

pub(crate) async fn review(skills: Arc<Skills>, request: Request<ReviewSkill>) -> Result<SkillReview, Problem> {
    let (record, shelf) =
        (skills.readable(&request.context, &request.body.name).await?, skills.store.of(&request.context));
    let version = shelf.version(record.name(), request.body.version.unwrap_or(record.latest.version)).await?;
    // Or what its author has promoted for themselves would be hidden from whoever shares it.
    let is_known = |current: &&SkillVersion| {
        current.promoted_by.as_ref() == Some(&request.context.actor) || record.visibility == Audience::organisation()
    };
    let against = record
        .current
        .as_ref()
        .filter(is_known)
        .map(|current| current.version)
        .filter(|&current| current != version.version);
    let old = shelf.files(record.name(), against.unwrap_or_default(), None).await?;
    let new = shelf.files(record.name(), version.version, None).await?;
    Ok(SkillReview { version, against, diff: off_thread(move || Ok(package::diff(&old, &new))).await? })
}

pub(crate) async fn promote(skills: Arc<Skills>, request: Request<PromoteSkill>) -> Result<Skill, Problem> {
    let (context, PromoteSkill { name, digest, visibility }) = (&request.context, &request.body);
    let record = skills.changeable(context, name).await?;
    let version = skills.store.of(context).version_with(record.name(), digest).await?;
    let ring = match visibility.as_deref().map(|wish| Audience::chosen(wish, context)).transpose()? {
        Some(ring) if ring.is_private() => Audience::private(&record.owner),
        chosen => chosen.unwrap_or_else(|| record.visibility.clone()),
    };
    skills.point(context, &record, version, ring, "skill_promoted").await
}

pub(crate) async fn roll_back(skills: Arc<Skills>, request: Request<RollBackSkill>) -> Result<Skill, Problem> {
    let (context, RollBackSkill { name, version }) = (&request.context, &request.body);
    let record = skills.changeable(context, name).await?;
    let version = skills.store.of(context).version(record.name(), *version).await?;
    if version.promoted_by.is_none() {
        return Err(Problem::invalid(format!(
            "version {} is only staged: review it, and promote its digest",
            version.version
        )));
    }
    skills.point(context, &record, version, record.visibility.clone(), "skill_rolled_back").await
}

pub(crate) async fn retire(skills: Arc<Skills>, request: Request<RetireSkill>) -> Result<Skill, Problem> {
    let (context, name) = (&request.context, &request.body.name);
    let seen = skills.changeable(context, name).await?;
    let mut change = skills.store.of(context).change().await?;
    let mut record = change.record(seen.name()).await?.ok_or_else(|| unknown(name))?;
    if let Some(last) = record.current.take() {
        skills.conclude(change, "skill_retired", &record, &last).await?;
    }
    Ok(record.shown_to(context))
}

fn require_own_name(caller: &Context, record: Option<&Record>) -> Result<(), Problem> {
    let taken = |record: &Record| {
        Problem::new(Code::NameTaken, format!("the skill {} is someone else's; choose another name", record.name()))
    };
    record.filter(|record| !record.is_in_charge(caller)).map(taken).map_or(Ok(()), Err)
}

impl Skills {
    pub(crate) async fn seen(&self, caller: &Context, name: &str) -> Result<Record, Problem> {
        let record = self.store.of(caller).record(&plain_name(name)).await?;
        record.filter(|record| record.is_seen_in(caller.circles().as_deref())).ok_or_else(|| unknown(name))
    }

    async fn readable(&self, caller: &Context, name: &str) -> Result<Record, Problem> {
        let record = self.seen(caller, name).await?;
        if record.owner != caller.actor {
            caller.require(Right::Audit)?;
        }
        Ok(record)
    }

    async fn changeable(&self, caller: &Context, name: &str) -> Result<Record, Problem> {
        let refusal =
            || Problem::forbidden("only its owner, or an admin whose key has the scope `manage`, may change a skill");
        Some(self.seen(caller, name).await?).filter(|record| record.is_in_charge(caller)).ok_or_else(refusal)
    }

    /// What an edit starts from: the latest stored version, or else a skill from another source, or else nothing.
    async fn latest_files(&self, context: &Context, name: &str) -> Result<(Option<SkillVersion>, SkillFiles), Problem> {
        let (shelf, record) = (self.store.of(context), self.store.of(context).record(name).await?);
        require_own_name(context, record.as_ref())?;
        if let Some(Record { latest, .. }) = record {
            let files = shelf.files(name, latest.version, None).await?;
            return Ok((Some(latest), files));
        }
        match self.open(context, name, None).await {
            Err(problem) if problem.code == Code::NotFound => Ok(Default::default()),
            opened => Ok((None, opened?.files)),
        }
    }

    async fn point(
        &self,
        caller: &Context,
        seen: &Record,
        mut version: SkillVersion,
        ring: Audience,
        action: &str,
    ) -> Result<Skill, Problem> {
        if !caller.is_person() {
            return Err(Problem::forbidden("a person promotes a skill, and not a service account"));
        }
        if version.promoted_to.as_ref() != Some(&ring) {
            // It enters everyone's prompts unasked, which an agent that is shared does not.
            if ring == Audience::organisation() {
                caller.require(Right::Admin)?;
            }
            let name = format!("version {} of {}", version.version, version.name);
            let (candidate, has_passed) = (
                Candidate { name, author: &version.staged_by, ring: &ring },
                self.has_passed(caller, seen.name(), version.version),
            );
            self.guards.of(&caller.org).await?.require_promotable(caller, candidate, has_passed).await?;
            (version.promoted_by, version.promoted_to) = (Some(caller.actor.clone()), Some(ring.clone()));
        }
        let mut change = self.store.of(caller).change().await?;
        let mut record = change.record(seen.name()).await?.ok_or_else(|| unknown(seen.name()))?;
        if record.visibility != seen.visibility && record.visibility != ring {
            return Err(Problem::new(Code::Outdated, "the skill's ring has just been changed"));
        }
        if record.current.as_ref() != Some(&version) || record.visibility != ring {
            if record.latest.version == version.version {
                record.latest = version.clone();
            }
            (record.current, record.visibility) = (Some(version.clone()), ring);
            change.note_promotion(&version).await?;
            self.conclude(change, action, &record, &version).await?;
        }
        Ok(record.shown_to(caller))
    }

    async fn conclude(
        &self,
        mut change: Change<'_>,
        action: &str,
        record: &Record,
        version: &SkillVersion,
    ) -> Result<(), Problem> {
        let facts = vec![
            ("skill", version.name.clone()),
            ("version", version.version.to_string()),
            ("digest", version.digest.to_string()),
            ("findings", version.findings.len().to_string()),
            ("visibility", record.visibility.to_string()),
        ];
        change.save(record).await?;
        change.note(action, facts).await?;
        change.commit().await.map(|()| self.outbox.flush())
    }
}
