//! All of this service's SQL. A version's files never change.

mod evaluations;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use kit::{
    audit, outbox, params, sql,
    sql::{Database, Json, Row, Statement, Transaction},
};
use schemas::{
    ActorId, Audience, Context, Digest, Page, PageRequest, Problem,
    access::Right,
    page::PAGE_SIZE,
    skills::{Skill, SkillFiles, SkillSource, SkillStatus, SkillVersion},
};
use serde::{Deserialize, Serialize};

pub const MIGRATIONS: &[&str] = &[outbox::MIGRATION, TABLES, evaluations::TABLES];

const TABLES: &str = "
CREATE TABLE skills (org TEXT NOT NULL, name TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (org, name));
CREATE TABLE versions (
    org TEXT NOT NULL, name TEXT NOT NULL, version BIGINT NOT NULL, digest TEXT NOT NULL, ticket TEXT NOT NULL,
    about TEXT NOT NULL, PRIMARY KEY (org, name, version));
CREATE INDEX versions_by_ticket ON versions (org, ticket);
CREATE TABLE files (
    org TEXT NOT NULL, name TEXT NOT NULL, version BIGINT NOT NULL, path TEXT NOT NULL, content TEXT NOT NULL,
    PRIMARY KEY (org, name, version, path));";

/// A stored skill.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) owner: ActorId,
    pub(crate) visibility: Audience,
    pub(crate) current: Option<SkillVersion>,
    pub(crate) latest: SkillVersion,
}

impl Record {
    pub(crate) fn name(&self) -> &str {
        &self.latest.name
    }

    /// Without a version in use, it is its owner's alone.
    pub(crate) fn is_seen_in(&self, circles: Option<&[Audience]>) -> bool {
        let is_shared = |circles: &[Audience]| self.current.is_some() && circles.contains(&self.visibility);
        circles.is_none_or(|circles| is_shared(circles) || circles.contains(&Audience::private(&self.owner)))
    }

    /// An admin's agent is not.
    pub(crate) fn is_in_charge(&self, caller: &Context) -> bool {
        caller.actor == self.owner || (caller.access.is_some() && caller.may(Right::Admin))
    }

    pub(crate) fn shown_to(&self, caller: &Context) -> Skill {
        let shown = self.current.as_ref().unwrap_or(&self.latest);
        let is_told = self.latest.promoted_by.is_none() && (caller.actor == self.owner || caller.may(Right::Audit));
        Skill {
            name: shown.name.clone(),
            description: shown.description.clone(),
            source: SkillSource::Stored,
            status: if self.current.is_some() { SkillStatus::Ready } else { SkillStatus::Staged },
            reason: None,
            warnings: shown.warnings.clone(),
            labels: shown.exposure.labels.clone(),
            version: self.current.as_ref().map(|current| current.version),
            staged_version: is_told.then_some(self.latest.version),
            owner: Some(self.owner.clone()),
            visibility: Some(self.visibility.clone()),
        }
    }
}

pub(crate) struct Store(pub(crate) Database);

/// One organisation's rows.
#[derive(Clone, Copy)]
pub(crate) struct Shelf<'a> {
    database: &'a Database,
    context: &'a Context,
}

pub(crate) struct Change<'a> {
    tx: Transaction,
    context: &'a Context,
}

impl Store {
    pub(crate) fn of<'a>(&'a self, context: &'a Context) -> Shelf<'a> {
        Shelf { database: &self.0, context }
    }
}

impl<'a> Shelf<'a> {
    pub(crate) async fn change(self) -> Result<Change<'a>, Problem> {
        let mut tx = self.database.begin().await?;
        tx.lock([format!("skills:{}", self.context.org)]).await?;
        Ok(Change { tx, context: self.context })
    }

    pub(crate) async fn skills(self) -> Result<Vec<Record>, Problem> {
        self.database.fetch_all(records(self.context)).await?.iter().map(|row| row.json("record")).collect()
    }

    /// Whoever's it is.
    pub(crate) async fn record(self, name: &str) -> Result<Option<Record>, Problem> {
        let select = records(self.context).and("AND name = ?", params![name]);
        self.database.fetch_optional(select).await?.map(|row| row.json("record")).transpose()
    }

    pub(crate) async fn staged_under(self, ticket: &str) -> Result<Option<SkillVersion>, Problem> {
        let select = sql!("SELECT about FROM versions WHERE org = $1 AND ticket = $2", &self.context.org, ticket);
        self.database.fetch_optional(select).await?.as_ref().map(about).transpose()
    }

    pub(crate) async fn version(self, name: &str, version: u32) -> Result<SkillVersion, Problem> {
        let row = self.database.fetch_optional(self.select(name).and("AND version = ?", params![version])).await?;
        about(&row.ok_or_else(|| Problem::not_found("version", format_args!("{version} of {name}")))?)
    }

    pub(crate) async fn version_with(self, name: &str, digest: &Digest) -> Result<SkillVersion, Problem> {
        let select = self.select(name).and("AND digest = ? ORDER BY version DESC LIMIT 1", params![digest]);
        let missing = || Problem::invalid(format!("no version of {name} has the digest {digest}"));
        about(&self.database.fetch_optional(select).await?.ok_or_else(missing)?)
    }

    pub(crate) async fn versions(self, name: &str, page: &PageRequest) -> Result<Page<SkillVersion>, Problem> {
        let stretch = params![page.number()?.unwrap_or(u64::MAX), PAGE_SIZE];
        let select = self.select(name).and("AND version < ? ORDER BY version DESC LIMIT ?", stretch);
        let items = self.database.fetch_all(select).await?.iter().map(about).collect::<Result<Vec<_>, _>>()?;
        Ok(Page { next: items.last().filter(|last| last.version > 1).map(|last| last.version.to_string()), items })
    }

    fn select(self, name: &str) -> Statement {
        sql!("SELECT about FROM versions WHERE org = $1 AND name = $2", &self.context.org, name)
    }

    pub(crate) async fn paths(self, name: &str, version: u32) -> Result<Vec<String>, Problem> {
        let select = "SELECT path FROM files WHERE org = $1 AND name = $2 AND version = $3 ORDER BY path";
        self.database
            .fetch_all(sql!(select, &self.context.org, name, version))
            .await?
            .iter()
            .map(|row| row.text("path"))
            .collect()
    }

    /// All of them, or the one that is wanted.
    pub(crate) async fn files(self, name: &str, version: u32, wanted: Option<&str>) -> Result<SkillFiles, Problem> {
        let select = "SELECT path, content FROM files WHERE org = $1 AND name = $2 AND version = $3 AND path = COALESCE($4, path)";
        let file = |row: &Row| {
            Ok((row.text("path")?, BASE64_STANDARD.decode(row.text("content")?).map_err(Problem::internal)?.into()))
        };
        self.database
            .fetch_all(sql!(select, &self.context.org, name, version, wanted))
            .await?
            .iter()
            .map(file)
            .collect()
    }
}

impl Change<'_> {
    pub(crate) async fn record(&mut self, name: &str) -> Result<Option<Record>, Problem> {
        let select = records(self.context).and("AND name = ?", params![name]);
        self.tx.fetch_optional(select).await?.map(|row| row.json("record")).transpose()
    }

    pub(crate) async fn save(&mut self, record: &Record) -> Result<(), Problem> {
        let upsert =
            "INSERT INTO skills VALUES ($1, $2, $3) ON CONFLICT (org, name) DO UPDATE SET record = excluded.record";
        self.tx.execute(sql!(upsert, &self.context.org, record.name(), Json(record))).await.map(drop)
    }

    pub(crate) async fn add_version(
        &mut self,
        about: &SkillVersion,
        ticket: &str,
        files: &SkillFiles,
    ) -> Result<(), Problem> {
        let (org, SkillVersion { name, version, digest, .. }) = (&self.context.org, about);
        self.tx
            .execute(sql!("INSERT INTO versions VALUES").rows([params![
                org,
                name,
                *version,
                digest,
                ticket,
                Json(about)
            ]]))
            .await?;
        let rows = files.iter().map(|(path, bytes)| params![org, name, *version, path, BASE64_STANDARD.encode(bytes)]);
        self.tx.execute(sql!("INSERT INTO files VALUES").rows(rows)).await.map(drop)
    }

    pub(crate) async fn note_promotion(&mut self, about: &SkillVersion) -> Result<(), Problem> {
        let update = "UPDATE versions SET about = $1 WHERE org = $2 AND name = $3 AND version = $4";
        self.tx.execute(sql!(update, Json(about), &self.context.org, &about.name, about.version)).await.map(drop)
    }

    pub(crate) async fn note(&mut self, action: &str, facts: Vec<(&str, String)>) -> Result<(), Problem> {
        audit::note(&mut self.tx, self.context, action, facts).await
    }

    pub(crate) async fn commit(self) -> Result<(), Problem> {
        self.tx.commit().await
    }
}

fn records(context: &Context) -> Statement {
    sql!("SELECT record FROM skills WHERE org = $1", &context.org)
}

fn about(row: &Row) -> Result<SkillVersion, Problem> {
    row.json("about")
}
