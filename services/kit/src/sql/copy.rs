//! Copying a store, as JSON Lines that either database can take: an object names a table, and an array is one of its rows.

use std::io::{BufRead, Write};

use anyhow::{Context as _, ensure};
use futures::TryStreamExt;
use schemas::Problem;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{Any, AssertSqlSafe, Column as _, Executor, Row as _, Transaction, ValueRef as _, any::AnyRow};

use super::Database;
use crate::sql;

const MIGRATIONS_TABLE: &str = "_sqlx_migrations";
/// pgvector's index, which `memory` fills again from its rows.
const DERIVED_TABLE: &str = "chancery_vectors";
const PARAMETERS_PER_STATEMENT: usize = 2000;

const SQLITE_TABLES: &str =
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid";
const POSTGRES_TABLES: &str = "SELECT relname::text AS name FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                               WHERE nspname = current_schema() AND relkind = 'r' ORDER BY pg_class.oid";
/// A copy waits its turn behind the others, and may be large.
const UNHURRIED: &str = "SELECT count(set_config(name, '0', true)) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'tcp_user_timeout', 'transaction_timeout')";

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Row(Vec<Value>),
    Table { table: String, columns: Vec<String> },
}

/// Nothing is committed to the store until this is released.
pub struct Standstill(Transaction<'static, Any>);

/// The store as it was at one moment.
pub struct Moment {
    tx: Transaction<'static, Any>,
    tables: Vec<String>,
}

impl Database {
    /// In the order in which they were made, so each follows those that it refers to.
    pub async fn tables(&self) -> Result<Vec<String>, Problem> {
        let rows = self.fetch_all(sql!(if self.is_postgres() { POSTGRES_TABLES } else { SQLITE_TABLES })).await?;
        rows.iter().map(|row| row.text("name")).collect()
    }

    pub(crate) async fn has_table(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.tables().await?.iter().any(|table| table == name))
    }

    /// How many migrations it has had.
    pub async fn format(&self) -> Result<usize, Problem> {
        if !self.has_table(MIGRATIONS_TABLE).await? {
            return Ok(0);
        }
        let latest =
            self.fetch_optional(sql!("SELECT coalesce(max(version), 0) AS format FROM _sqlx_migrations")).await?;
        latest.map_or(Ok(0), |row| row.integer("format"))
    }

    pub async fn stand_still(&self) -> anyhow::Result<Standstill> {
        if !self.is_postgres() {
            return Ok(Standstill(self.writers.begin_with("BEGIN IMMEDIATE").await?));
        }
        let tables = Vec::from_iter(self.tables().await?.iter().map(|table| quoted(table)));
        let mut tx = self.writers.begin().await?;
        tx.execute(UNHURRIED).await?;
        // Bounded, in case the process that holds it is paused.
        tx.execute("SET LOCAL idle_in_transaction_session_timeout = '60s'").await?;
        tx.execute(AssertSqlSafe(format!("LOCK TABLE {} IN SHARE MODE", tables.join(", ")))).await?;
        Ok(Standstill(tx))
    }

    pub async fn moment(&self) -> anyhow::Result<Moment> {
        let mut tables = self.tables().await?;
        tables.retain(|table| ![MIGRATIONS_TABLE, DERIVED_TABLE].contains(&table.as_str()));
        let begin = if self.is_postgres() { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
        let mut tx = self.readers.begin_with(begin).await?;
        // Each database fixes the moment at a transaction's first query.
        tx.execute(if self.is_postgres() { UNHURRIED } else { "SELECT count(*) FROM sqlite_master" }).await?;
        Ok(Moment { tx, tables })
    }

    /// Replaces every row, in one transaction. The store must have the format of the one that was copied.
    pub async fn fill(&self, copy: impl BufRead) -> anyhow::Result<()> {
        let (tables, mut tx) = (self.tables().await?, self.writers.begin().await?);
        if self.is_postgres() {
            tx.execute(UNHURRIED).await?;
        }
        // A migration may have put rows there.
        for table in tables.iter().rev().filter(|&table| table != MIGRATIONS_TABLE) {
            tx.execute(AssertSqlSafe(format!("DELETE FROM {}", quoted(table)))).await?;
        }
        let mut insert = Insert { is_numbered: self.is_postgres(), ..Insert::default() };
        for line in copy.lines() {
            match serde_json::from_str(&line?)? {
                Line::Row(row) => insert.add(row),
                Line::Table { table, columns } => {
                    insert.run(&mut tx).await?;
                    let columns = Vec::from_iter(columns.iter().map(|column| quoted(column))).join(", ");
                    insert.start = format!("INSERT INTO {} ({columns}) VALUES ", quoted(&table));
                }
            }
            if insert.values.len() >= PARAMETERS_PER_STATEMENT {
                insert.run(&mut tx).await?;
            }
        }
        insert.run(&mut tx).await?;
        Ok(tx.commit().await?)
    }
}

impl Standstill {
    /// Fails if the store may have moved meanwhile.
    pub async fn release(self) -> anyhow::Result<()> {
        Ok(self.0.rollback().await?)
    }
}

impl Moment {
    pub async fn write(mut self, mut copy: impl Write) -> anyhow::Result<()> {
        let mut put = |line: Line| {
            serde_json::to_writer(&mut copy, &line)?;
            copy.write_all(b"\n")
        };
        for table in self.tables {
            let mut rows = self.tx.fetch(sqlx::query(AssertSqlSafe(format!("SELECT * FROM {}", quoted(&table)))));
            let mut unnamed = Some(table);
            while let Some(row) = rows.try_next().await? {
                if let Some(table) = unnamed.take() {
                    put(Line::Table { table, columns: row.columns().iter().map(|it| it.name().into()).collect() })?;
                }
                put(Line::Row((0..row.len()).map(|at| cell(&row, at)).collect::<Result<_, _>>()?))?;
            }
        }
        Ok(copy.flush()?)
    }
}

fn cell(row: &AnyRow, at: usize) -> sqlx::Result<Value> {
    if row.try_get_raw(at)?.is_null() {
        return Ok(Value::Null);
    }
    row.try_get::<String, _>(at).map(Value::from).or_else(|_| row.try_get::<i64, _>(at).map(Value::from))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[derive(Default)]
struct Insert {
    start: String,
    rows: Vec<String>,
    values: Vec<Value>,
    is_numbered: bool,
}

impl Insert {
    /// A null is spelled out, since a parameter would need its column's type.
    fn add(&mut self, row: Vec<Value>) {
        let marks = row.into_iter().map(|value| {
            if value.is_null() {
                return "NULL".into();
            }
            self.values.push(value);
            if self.is_numbered { format!("${}", self.values.len()) } else { "?".into() }
        });
        let marks = Vec::from_iter(marks).join(", ");
        self.rows.push(format!("({marks})"));
    }

    async fn run(&mut self, tx: &mut Transaction<'static, Any>) -> anyhow::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        ensure!(!self.start.is_empty(), "a row comes before any table");
        let mut query = sqlx::query(AssertSqlSafe(format!("{}{}", self.start, self.rows.join(", ")))).persistent(false);
        self.rows.clear();
        for value in self.values.drain(..) {
            query = match value {
                Value::String(text) => query.bind(text),
                other => query.bind(other.as_i64().context("a cell is neither text nor a whole number")?),
            };
        }
        Ok(tx.execute(query).await.map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{params, sql::Row};

    const NOTES: &str =
        "CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT); INSERT INTO notes VALUES (-1, 'seeded')";

    #[tokio::test]
    async fn a_copy_has_the_rows_of_its_moment_and_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let open = async |name| {
            let database = Database::sqlite(&folder.path().join(name)).await.unwrap();
            assert_eq!(database.format().await, Ok(0));
            database.migrate(&[NOTES]).await.map(|()| database).unwrap()
        };
        let (original, restored) = (open("original").await, open("restored").await);
        let bodies = [None, Some(""), Some("007"), Some("\"'\n€)")];
        let notes = Vec::from_iter((0..3000).map(|id| (i64::MAX - id, bodies[id as usize % 4].map(String::from))));
        original.execute(sql!("DELETE FROM notes")).await.unwrap();
        original
            .execute(sql!("INSERT INTO notes VALUES").rows(notes.iter().cloned().map(|(id, body)| params![id, body])))
            .await
            .unwrap();

        let (moment, mut copy) = (original.moment().await.unwrap(), Vec::new());
        original.execute(sql!("DELETE FROM notes")).await.unwrap();
        moment.write(&mut copy).await.unwrap();
        restored.fill(&copy[..]).await.unwrap();
        let rows = restored.fetch_all(sql!("SELECT * FROM notes ORDER BY id DESC")).await.unwrap();
        let read = rows.iter().map(|row| (row.integer("id").unwrap(), row.optional("body", Row::text).unwrap()));
        assert_eq!((Vec::from_iter(read), restored.format().await), (notes, Ok(1)));
    }
}
