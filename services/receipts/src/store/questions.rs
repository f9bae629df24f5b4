//! An index over the questions that the ledger's entries hold.

use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{
    Page, Problem, QuestionId, Timestamp,
    page::PAGE_SIZE,
    questions::{ListQuestions, Question, QuestionStatus},
};

use super::{Reader, Writer, entry};
use crate::ledger::Entry;

/// From here on, `calls.doubtful_at` is also when a parked call's question expires.
pub(super) const MIGRATION: &str = "
CREATE TABLE questions (
    org TEXT NOT NULL, id TEXT NOT NULL, call_id TEXT NOT NULL, session_id TEXT NOT NULL,
    created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, status TEXT NOT NULL,
    PRIMARY KEY (org, id));
CREATE INDEX questions_by_age ON questions (org, created_at, id);
CREATE INDEX questions_by_status ON questions (org, status, created_at, id);
CREATE INDEX questions_by_session ON questions (org, session_id, created_at, id);";

/// For a subagent's question, the session of the task that a person sent.
pub(super) const ROOTS: &str = "
ALTER TABLE questions ADD COLUMN root_session_id TEXT;
CREATE INDEX questions_by_root ON questions (org, root_session_id, created_at, id) WHERE root_session_id IS NOT NULL;";

pub(super) const SELECT: &str =
    "SELECT q.id, c.entry, c.content FROM questions q JOIN calls c ON c.org = q.org AND c.id = q.call_id";

impl Reader<'_> {
    pub(crate) async fn question(&self, id: &QuestionId, now: Timestamp) -> Result<Question, Problem> {
        let select = self.visible(sql!(SELECT).and("WHERE q.org = ? AND q.id = ?", params![self.org, id.as_str()]));
        let row = self.database.fetch_optional(select).await?;
        question(&row.ok_or_else(|| Problem::not_found("question", id))?, now)
    }

    pub(crate) async fn questions(&self, filter: &ListQuestions, now: Timestamp) -> Result<Page<Question>, Problem> {
        let rows = self.database.fetch_all(self.page_of_questions(sql!(SELECT), filter, now)?).await?;
        let questions = rows.iter().map(|row| question(row, now)).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(questions, |question: &Question| (question.created_at, question.id.as_str())))
    }

    pub(super) fn page_of_questions(
        &self,
        select: Statement,
        filter: &ListQuestions,
        now: Timestamp,
    ) -> Result<Statement, Problem> {
        let (time, id) = filter.page.before()?;
        let scope = match &filter.session_id {
            None => select.and("WHERE q.org = ?", params![self.org]),
            // With `org` outside the brackets, SQLite walks all of the organisation's, and not the two indexes.
            Some(session) => select.and(
                "WHERE (q.org = ? AND q.session_id = ? OR q.org = ? AND q.root_session_id = ?)",
                params![self.org, session, self.org, session],
            ),
        };
        let mut select = self.visible(scope).and("AND (q.created_at, q.id) < (?, ?)", params![time, id]);
        select = match filter.status {
            None => select,
            Some(QuestionStatus::Pending) => select.and("AND q.status = 'pending' AND q.expires_at > ?", params![now]),
            Some(QuestionStatus::Expired) => {
                select.and("AND (q.status = 'expired' OR q.status = 'pending' AND q.expires_at <= ?)", params![now])
            }
            Some(status) => select.and("AND q.status = ?", params![status.to_string()]),
        };
        Ok(select.and("ORDER BY q.created_at DESC, q.id DESC LIMIT ?", params![PAGE_SIZE + 1]))
    }
}

impl Writer<'_> {
    pub(super) async fn index_questions(&mut self, entries: Vec<&Entry>) -> Result<(), Problem> {
        let mut rows = Vec::new();
        for Entry { about, session, root, questions, .. } in entries {
            let root = root.as_ref().map(|root| &root.session_id);
            rows.extend(questions.iter().map(|asked| {
                let (id, status) = (asked.id.as_str(), asked.status.to_string());
                params![self.org, id, &about.call, session, asked.created_at, asked.expires_at, status, root]
            }));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let update = "ON CONFLICT (org, id) DO UPDATE SET status = excluded.status";
        self.tx.execute(sql!("INSERT INTO questions VALUES").rows(rows).and(update, vec![])).await.map(drop)
    }
}

fn question(row: &Row, now: Timestamp) -> Result<Question, Problem> {
    let id: QuestionId = row.parse("id")?;
    entry(row)?.into_question(&id, now).ok_or_else(|| Problem::internal(format!("no call holds question {id}")))
}
