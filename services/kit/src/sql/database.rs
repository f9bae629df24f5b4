//! Connections and transactions.

use std::{path::Path, sync::Arc, time::Duration};

use schemas::{Digest, Problem};
use sqlx::{
    Any, AnyPool, ConnectOptions, Executor,
    any::{AnyConnectOptions, AnyPoolOptions},
    sqlite::SqliteConnectOptions,
};

use super::{
    Row, Statement, migrate,
    postgres::{self, Watch},
    shared::SharedReads,
};
use crate::{fail_point::fail_point, files, sql};

/// A longer log lets a checkpoint copy a busy page once for many commits, and one that a slow reader has let grow is cut
/// back. A statement's own journal needs no file.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                               PRAGMA wal_autocheckpoint = 4000; PRAGMA temp_store = MEMORY;
                               PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 20000000";

#[derive(Clone)]
pub struct Database {
    pub(super) readers: AnyPool,
    /// On SQLite, one connection: writers queue here and never spin on the file's lock.
    pub(super) writers: AnyPool,
    /// On PostgreSQL alone.
    watch: Option<Watch>,
    shared: Arc<SharedReads>,
}

impl Database {
    pub async fn sqlite(file: &Path) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let file = std::path::absolute(file)?;
        files::create_private_dir(file.parent().unwrap_or(&file))?;
        let url = SqliteConnectOptions::new().filename(file).create_if_missing(true).to_url_lossy();
        let options = AnyConnectOptions::from_url(&url)?.disable_statement_logging();
        let writers = pool(1, SQLITE_SETTINGS).connect_with(options.clone()).await?;
        Ok(Self {
            readers: pool(2, SQLITE_SETTINGS).connect_lazy_with(options),
            writers,
            watch: None,
            shared: Arc::default(),
        })
    }

    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let options = url.parse::<AnyConnectOptions>()?.disable_statement_logging();
        let watch = Watch::new();
        let pool = match watch.over(pool(6, postgres::SETTINGS)).connect_with(options).await {
            Err(sqlx::Error::PoolTimedOut) => anyhow::bail!("PostgreSQL does not answer at its address, or is full"),
            connected => connected?,
        };
        Ok(Self { readers: pool.clone(), writers: pool, watch: Some(watch), shared: Arc::default() })
    }

    /// A migration's version is its place in the list. On PostgreSQL, replicas take turns under a lock.
    pub async fn migrate(&self, migrations: &[&'static str]) -> anyhow::Result<()> {
        if self.is_postgres() {
            migrate::shared(&self.writers, migrations).await
        } else {
            migrate::alone(&self.writers, migrations).await
        }
    }

    pub(super) fn is_postgres(&self) -> bool {
        self.watch.is_some()
    }

    pub async fn fetch_all(&self, statement: Statement) -> Result<Vec<Row>, Problem> {
        run(&self.watch, fetch_all(&self.readers, statement, self.is_postgres())).await
    }

    /// For a query that every turn makes. Those who ask together share one run of it, which begins after the last of
    /// them has asked, so the rows are as fresh as [`Self::fetch_all`] gives them.
    pub async fn fetch_shared(&self, statement: Statement) -> Result<Arc<[Row]>, Problem> {
        self.shared.join(statement, |statement| self.fetch_all(statement)).await
    }

    pub async fn fetch_optional(&self, statement: Statement) -> Result<Option<Row>, Problem> {
        Ok(self.fetch_all(statement).await?.into_iter().next())
    }

    /// How SQLite would run a query, a step to a line. For tests that hold a query to its index.
    pub async fn plan(&self, query: Statement) -> Result<String, Problem> {
        let steps = self.fetch_all(query.explained()).await?;
        steps.iter().map(|step| Ok(step.text("detail")? + "\n")).collect()
    }

    /// One statement as a transaction of its own. Returns how many rows it changed.
    pub async fn execute(&self, statement: Statement) -> Result<u64, Problem> {
        fail_point("sql.before_commit");
        let changed =
            run(&self.watch, statement.into_query(self.is_postgres()).execute(&self.writers)).await?.rows_affected();
        fail_point("sql.after_commit");
        Ok(changed)
    }

    /// Nothing but the database may be awaited while a transaction is open.
    pub async fn begin(&self) -> Result<Transaction, Problem> {
        let begin = if self.is_postgres() { "BEGIN" } else { "BEGIN IMMEDIATE" };
        let inner = run(&self.watch, self.writers.begin_with(begin)).await?;
        Ok(Transaction { inner, watch: self.watch.clone() })
    }
}

/// Rolled back when dropped.
pub struct Transaction {
    inner: sqlx::Transaction<'static, Any>,
    watch: Option<Watch>,
}

impl Transaction {
    /// Waits until no other replica's transaction holds any of these names. Take all of them in one call, before
    /// reading what they guard. SQLite has one writer, so there is nothing to wait for.
    pub async fn lock(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Problem> {
        if self.watch.is_none() {
            return Ok(());
        }
        let number =
            |name: &str| Digest::of(name).as_bytes().iter().take(7).fold(0, |sum, &byte| sum << 8 | i64::from(byte));
        let mut keys: Vec<i64> = names.into_iter().map(|name| number(name.as_ref())).collect();
        // One order everywhere, so that two batches cannot deadlock.
        keys.sort_unstable();
        let keys = keys.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let lock = "SELECT count(pg_advisory_xact_lock(key::bigint)) FROM unnest(string_to_array($1, ',')) AS key";
        self.execute(sql!(lock, keys)).await.map(drop)
    }

    pub async fn fetch_all(&mut self, statement: Statement) -> Result<Vec<Row>, Problem> {
        run(&self.watch, fetch_all(&mut *self.inner, statement, self.watch.is_some())).await
    }

    pub async fn fetch_optional(&mut self, statement: Statement) -> Result<Option<Row>, Problem> {
        Ok(self.fetch_all(statement).await?.into_iter().next())
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, statement: Statement) -> Result<u64, Problem> {
        Ok(run(&self.watch, statement.into_query(self.watch.is_some()).execute(&mut *self.inner))
            .await?
            .rows_affected())
    }

    /// Durable when it returns `Ok`. After an error it may or may not be.
    pub async fn commit(self) -> Result<(), Problem> {
        fail_point("sql.before_commit");
        run(&self.watch, self.inner.commit()).await?;
        fail_point("sql.after_commit");
        Ok(())
    }
}

fn pool(size: u32, settings: &'static str) -> AnyPoolOptions {
    AnyPoolOptions::new()
        .max_connections(size)
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(10))
        .after_connect(move |connection, _| Box::pin(async move { connection.execute(settings).await.map(drop) }))
}

async fn fetch_all(
    executor: impl Executor<'_, Database = Any>,
    statement: Statement,
    is_postgres: bool,
) -> sqlx::Result<Vec<Row>> {
    Ok(statement.into_query(is_postgres).fetch_all(executor).await?.into_iter().map(Row).collect())
}

/// Boxed before any future holds it, or every caller's would hold the driver's several times over.
fn run<T>(
    watch: &Option<Watch>,
    work: impl Future<Output = sqlx::Result<T>>,
) -> impl Future<Output = Result<T, Problem>> {
    let work = Box::pin(work);
    async move {
        match watch {
            Some(watch) => watch.run(work).await,
            None => work.await,
        }
        .map_err(problem)
    }
}

/// Sorts a failure by what its caller does next: try again, or give up.
fn problem(error: sqlx::Error) -> Problem {
    if may_pass(&error) {
        Problem::unavailable(format!("the store is not answering: {error}"))
    } else {
        Problem::internal(error)
    }
}

pub(super) fn may_pass(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Database(refusal) => {
            refusal.code().is_some_and(|code| is_transient(&code)) || postgres::condemns_connections(error)
        }
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::PoolTimedOut => true,
        _ => false,
    }
}

fn is_transient(code: &str) -> bool {
    if code.len() == 5 {
        // SQLSTATE: connection, idle in transaction, rollback, resources, lock, shutdown and I/O.
        ["08", "25P03", "40", "53", "55P03", "57", "58"].iter().any(|class| code.starts_with(class))
    } else {
        // SQLite's primary codes: busy, locked, I/O, full and cannot open.
        code.parse::<u32>().is_ok_and(|code| matches!(code & 0xff, 5 | 6 | 10 | 13 | 14))
    }
}

#[cfg(test)]
mod tests {
    use schemas::Timestamp;

    use super::*;
    use crate::{params, sql::Json};

    const NOTES: &str = "CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT NOT NULL, read_at BIGINT)";

    #[tokio::test]
    async fn rows_come_back_as_they_went_in() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("a #1?/é 50%.sqlite")).await.unwrap();
        database.migrate(&[NOTES]).await.unwrap();
        assert!(dir.path().join("a #1?/é 50%.sqlite").exists());
        let (text, now) = ("'); DROP TABLE notes; --\0", Timestamp::now());
        let rows = [params![1_u32, Json(&text), Some(now)], params![2_u32, Json(&""), None::<Timestamp>]];
        assert_eq!(database.execute(sql!("INSERT INTO notes VALUES").rows(rows)).await, Ok(2));

        let select = sql!("SELECT * FROM notes WHERE id > $1", 0_u32).and("AND id < ? ORDER BY id", params![3_u32]);
        let rows = database.fetch_all(select).await.unwrap();
        assert_eq!(rows[0].json::<String>("body").unwrap(), text);
        assert_eq!(rows[0].optional("read_at", Row::time), Ok(Some(now)));
        assert_eq!(rows[1].optional("read_at", Row::time), Ok(None));
    }

    #[tokio::test]
    async fn a_store_from_a_newer_release_is_refused_by_name() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::sqlite(&dir.path().join("notes.sqlite")).await.unwrap();
        database.migrate(&[NOTES, "ALTER TABLE notes ADD COLUMN title TEXT"]).await.unwrap();
        let refusal = database.migrate(&[NOTES]).await.unwrap_err();
        assert_eq!(refusal.to_string(), "it has format 2, and this release reads up to 1: upgrade it");
    }
}
