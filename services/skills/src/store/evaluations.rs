//! Evaluation sets, and their runs. A run keeps a copy of its set.

use kit::{
    params, sql,
    sql::{Json, Statement},
};
use schemas::{
    Audience, Context, Digest, EvaluationId, Page, PageRequest, Problem, Timestamp,
    evaluations::{Evaluation, EvaluationSet, Grade},
    page::PAGE_SIZE,
};

use super::{Change, Shelf, Store};
use crate::evaluations::Subject;

/// `look_at` is null once every trial has ended.
pub(super) const TABLES: &str = "
CREATE TABLE evaluation_sets (
    org TEXT NOT NULL, subject TEXT NOT NULL, cases TEXT NOT NULL, PRIMARY KEY (org, subject));
CREATE TABLE evaluations (
    org TEXT NOT NULL, id TEXT NOT NULL, subject TEXT NOT NULL, version BIGINT, set_digest TEXT NOT NULL,
    actor TEXT NOT NULL, audience TEXT NOT NULL, created_at BIGINT NOT NULL, look_at BIGINT,
    evaluation TEXT NOT NULL, cases TEXT NOT NULL, PRIMARY KEY (org, id));
CREATE INDEX evaluations_by_age ON evaluations (org, created_at, id);
CREATE INDEX evaluations_by_look ON evaluations (look_at);";

impl Store {
    /// Takes the evaluation that has waited longest, and keeps other replicas from it until `until`.
    pub(crate) async fn claim_evaluation(&self, until: Timestamp) -> Result<Option<(Context, EvaluationId)>, Problem> {
        let due = "SELECT org, id, actor, look_at FROM evaluations WHERE look_at <= $1 ORDER BY look_at LIMIT 1";
        let Some(row) = self.0.fetch_optional(sql!(due, Timestamp::now())).await? else { return Ok(None) };
        let (context, id) = (Context::new(row.parse("org")?, row.parse("actor")?), row.parse("id")?);
        let claim = "UPDATE evaluations SET look_at = $1 WHERE org = $2 AND id = $3 AND look_at = $4";
        let is_ours = self.0.execute(sql!(claim, until, &context.org, &id, row.time("look_at")?)).await? > 0;
        Ok(is_ours.then_some((context, id)))
    }
}

impl Shelf<'_> {
    pub(crate) async fn set(self, subject: &Subject) -> Result<EvaluationSet, Problem> {
        self.database
            .fetch_optional(set_of(self.context, subject))
            .await?
            .map_or(Ok(Default::default()), |row| row.json("cases"))
    }

    pub(crate) async fn evaluation(self, id: &EvaluationId) -> Result<(Evaluation, EvaluationSet), Problem> {
        let select = sql!("SELECT * FROM evaluations WHERE org = $1 AND id = $2", &self.context.org, id);
        let row = self.database.fetch_optional(select.visible(self.context, &["audience"])).await?;
        let row = row.ok_or_else(|| Problem::not_found("evaluation", id))?;
        Ok((row.json("evaluation")?, row.json("cases")?))
    }

    pub(crate) async fn evaluations(self, page: &PageRequest) -> Result<Page<Evaluation>, Problem> {
        let (at, id) = page.before()?;
        let select = sql!("SELECT evaluation FROM evaluations WHERE org = $1", &self.context.org)
            .visible(self.context, &["audience"])
            .and(
                "AND (created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?",
                params![at, id, PAGE_SIZE + 1],
            );
        let items = self
            .database
            .fetch_all(select)
            .await?
            .iter()
            .map(|row| row.json("evaluation"))
            .collect::<Result<_, _>>()?;
        Ok(Page::newest_first(items, |it: &Evaluation| (it.created_at, it.id.as_str())))
    }

    /// Of the latest that anyone has finished.
    pub(crate) async fn last_grade(
        self,
        subject: &Subject,
        version: u32,
        set: &Digest,
    ) -> Result<Option<Grade>, Problem> {
        let select = "SELECT evaluation FROM evaluations WHERE org = $1 AND subject = $2 AND version = $3
                      AND set_digest = $4 AND look_at IS NULL ORDER BY created_at DESC, id DESC LIMIT 1";
        let row = self.database.fetch_optional(sql!(select, &self.context.org, subject.key(), version, set)).await?;
        row.map(|row| Ok(row.json::<Evaluation>("evaluation")?.grade)).transpose()
    }

    pub(crate) async fn add_evaluation(
        self,
        subject: &Subject,
        new: &Evaluation,
        set: &EvaluationSet,
    ) -> Result<(), Problem> {
        let (Context { org, actor, .. }, Evaluation { id, version, set_digest, created_at, .. }) = (self.context, new);
        let ring = Audience::private(actor);
        let row = params![
            org,
            id,
            subject.key(),
            *version,
            set_digest,
            actor,
            &ring,
            *created_at,
            *created_at,
            Json(new),
            Json(set)
        ];
        let insert = sql!("INSERT INTO evaluations VALUES").rows([row]).and("ON CONFLICT DO NOTHING", params![]);
        self.database.execute(insert).await.map(drop)
    }
}

impl Change<'_> {
    pub(crate) async fn set(&mut self, subject: &Subject) -> Result<EvaluationSet, Problem> {
        self.tx
            .fetch_optional(set_of(self.context, subject))
            .await?
            .map_or(Ok(Default::default()), |row| row.json("cases"))
    }

    pub(crate) async fn save_set(&mut self, subject: &Subject, set: &EvaluationSet) -> Result<(), Problem> {
        let upsert = "INSERT INTO evaluation_sets VALUES ($1, $2, $3) ON CONFLICT (org, subject) DO UPDATE SET cases = excluded.cases";
        self.tx.execute(sql!(upsert, &self.context.org, subject.key(), Json(set))).await.map(drop)
    }

    /// Nothing once it has ended.
    pub(crate) async fn open_evaluation(&mut self, id: &EvaluationId) -> Result<Option<Evaluation>, Problem> {
        let select = "SELECT evaluation FROM evaluations WHERE org = $1 AND id = $2 AND look_at IS NOT NULL";
        self.tx.fetch_optional(sql!(select, &self.context.org, id)).await?.map(|row| row.json("evaluation")).transpose()
    }

    pub(crate) async fn save_evaluation(
        &mut self,
        evaluation: &Evaluation,
        look_at: Option<Timestamp>,
    ) -> Result<(), Problem> {
        let update = "UPDATE evaluations SET evaluation = $1, look_at = $2 WHERE org = $3 AND id = $4";
        self.tx.execute(sql!(update, Json(evaluation), look_at, &self.context.org, &evaluation.id)).await.map(drop)
    }
}

fn set_of(context: &Context, subject: &Subject) -> Statement {
    sql!("SELECT cases FROM evaluation_sets WHERE org = $1 AND subject = $2", &context.org, subject.key())
}
