//! Rows that lack a title, and so perhaps every column that came with it.

use kit::{params, sql};
use schemas::{OrgId, Problem, task::Task};

use super::{Store, activity::ending_columns, snapshots::title_columns};

/// Few enough that a running task hardly waits for their transaction.
const BATCH: usize = 128;

pub(crate) struct Untitled {
    org: OrgId,
    version: i64,
    pub(crate) task: Task,
    /// Once its log has been read.
    pub(crate) title: Option<String>,
}

impl Store {
    pub(crate) async fn untitled(&self, after: Option<&Untitled>) -> Result<Vec<Untitled>, Problem> {
        let mut select = sql!("SELECT org, version, task FROM tasks WHERE search IS NULL");
        if let Some(Untitled { org, task, .. }) = after {
            select = select.and("AND (org, created_at, id) < (?, ?, ?)", params![org, task.created_at, &task.id]);
        }
        let select = select.and("ORDER BY org DESC, created_at DESC, id DESC LIMIT ?", params![BATCH]);
        let rows = self.database.fetch_all(select).await?.into_iter().map(|row| {
            Ok(Untitled {
                org: row.parse("org")?,
                version: row.integer("version")?,
                task: row.json("task")?,
                title: None,
            })
        });
        rows.collect()
    }

    /// A row that has changed since it was read is left alone: whoever changed it has completed it.
    pub(crate) async fn complete(&self, rows: &[Untitled]) -> Result<(), Problem> {
        if rows.is_empty() {
            return Ok(());
        }
        let update = "SET title = ?, search = ?, ended_hour = ?, ended_minute = ?, latency = ?
                      WHERE org = ? AND id = ? AND version = ? AND status = ? AND search IS NULL";
        // The order in which snapshots take their rows, so that the two cannot deadlock.
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| (&row.org, &row.task.id));
        let mut tx = self.database.begin().await?;
        for Untitled { org, version, task, title } in rows {
            let row = params![org, &task.id, *version, task.status.to_string()];
            let values = [title_columns(title.as_ref()), ending_columns(task), row].concat();
            tx.execute(sql!("UPDATE tasks").and(update, values)).await?;
        }
        tx.commit().await
    }
}
