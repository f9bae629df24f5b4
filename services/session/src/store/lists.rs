//! Lists of tasks and of sessions, filtered and a page at a time.

use kit::{
    params, sql,
    sql::{Row, Statement},
};
use schemas::{
    Page, Problem, TaskId,
    page::PAGE_SIZE,
    session::{ListSessions, ListTasks, SessionSummary, TaskRow},
    task::Task,
};

use super::{OrgStore, summary};
use crate::search;

/// A search of sessions takes those of the newest matching tasks, so that a common word costs no more than a rare one.
const MAX_MATCHES: usize = 2000;

impl OrgStore<'_> {
    pub(crate) async fn titled_task(self, id: &TaskId) -> Result<(Task, String), Problem> {
        let select = self.visible(sql!("SELECT task, title FROM tasks WHERE org = $1 AND id = $2", self.org, id));
        titled(&self.store.database.fetch_optional(select).await?.ok_or_else(|| Problem::not_found("task", id))?)
    }

    pub(crate) async fn tasks(self, filter: &ListTasks) -> Result<Page<Task>, Problem> {
        let tasks = self.matching(filter).await?.into_iter().map(|(task, _)| task);
        Ok(Page::newest_first(tasks.collect(), |task| (task.created_at, task.id.as_str())))
    }

    pub(crate) async fn task_rows(self, filter: &ListTasks) -> Result<Page<TaskRow>, Problem> {
        let rows = self.matching(filter).await?.into_iter().map(|(task, title)| {
            let Task { id, session_id, status, usage, error, created_at, ended_at, .. } = task;
            TaskRow { id, session_id, status, title, usage, error, created_at, ended_at }
        });
        Ok(Page::newest_first(rows.collect(), |row| (row.created_at, row.id.as_str())))
    }

    async fn matching(self, filter: &ListTasks) -> Result<Vec<(Task, String)>, Problem> {
        let mut before = filter.page.before()?;
        if let Some(until) = filter.until {
            before = before.min((until.millis(), String::new()));
        }
        let patterns = search::patterns(filter.search.as_deref())?;
        let select = "SELECT task, title FROM tasks WHERE org = $1 AND (created_at, id) < ($2, $3)";
        let mut select = self.visible(sql!(select, self.org, before.0, before.1));
        if let Some(status) = filter.status {
            // The index by status would send a search to every row, and it cannot serve an expression.
            let clause = if patterns.is_empty() { "AND status = ?" } else { "AND status || '' = ?" };
            select = select.and(clause, params![status.to_string()]);
        }
        if let Some(session) = &filter.session_id {
            select = select.and("AND session_id = ?", params![session]);
        }
        if let Some(since) = filter.since {
            select = select.and("AND created_at >= ?", params![since]);
        }
        let select = holding(select, patterns).and("ORDER BY created_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        self.store.database.fetch_all(select).await?.iter().map(titled).collect()
    }

    pub(crate) async fn sessions(self, filter: &ListSessions) -> Result<Page<SessionSummary>, Problem> {
        let ((time, id), patterns) = (filter.page.before()?, search::patterns(filter.search.as_deref())?);
        let mut select =
            sql!("SELECT * FROM sessions WHERE org = $1 AND (updated_at, id) < ($2, $3)", self.org, time, id);
        select = self.visible(select).and("AND parent_task IS NULL", params![]);
        if !patterns.is_empty() {
            let tasks = select.and("AND id IN (SELECT session_id FROM tasks WHERE org = ?", params![self.org]);
            select =
                holding(self.visible(tasks), patterns).and("ORDER BY created_at DESC LIMIT ?)", params![MAX_MATCHES]);
        }
        let select = select.and("ORDER BY updated_at DESC, id DESC LIMIT ?", params![PAGE_SIZE + 1]);
        let sessions = self.store.database.fetch_all(select).await?.iter().map(summary).collect::<Result<_, _>>()?;
        Ok(Page::newest_first(sessions, |session| (session.updated_at, session.id.as_str())))
    }
}

fn holding(select: Statement, patterns: Vec<String>) -> Statement {
    patterns.into_iter().fold(select, |select, pattern| select.and("AND search LIKE ? ESCAPE '!'", params![pattern]))
}

fn titled(row: &Row) -> Result<(Task, String), Problem> {
    Ok((row.json("task")?, row.optional("title", Row::json)?.unwrap_or_default()))
}
