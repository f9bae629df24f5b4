//! A store's record of having been restored from a copy, whose original may have gone on.
//!
//! No migration makes the table, so a copy is restored in its own format, which the release that wrote it still opens.

use std::path::PathBuf;

use schemas::{Problem, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    sql,
    sql::{Database, Json, Row},
};

/// Where the tools worked in the original.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub root: PathBuf,
    /// Holds the roots of workspaces and of other organisations.
    pub tenants: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Restore {
    pub at: Timestamp,
    pub origin: Origin,
    /// False for a move, whose original was stopped for good.
    pub may_have_diverged: bool,
    /// When its service had first started on it, and done what it calls for.
    pub settled_at: Option<Timestamp>,
}

pub async fn make_table(database: &Database) -> Result<(), Problem> {
    let create = "CREATE TABLE IF NOT EXISTS restores (
        at BIGINT PRIMARY KEY, origin TEXT NOT NULL, may_have_diverged BIGINT NOT NULL, settled_at BIGINT)";
    database.execute(sql!(create)).await.map(drop)
}

impl Restore {
    /// Oldest first.
    pub async fn all(database: &Database) -> Result<Vec<Self>, Problem> {
        if !database.has_table("restores").await? {
            return Ok(Vec::new());
        }
        let read = |row: &Row| {
            Ok(Self {
                at: row.time("at")?,
                origin: row.json("origin")?,
                may_have_diverged: row.integer::<i64>("may_have_diverged")? != 0,
                settled_at: row.optional("settled_at", Row::time)?,
            })
        };
        database.fetch_all(sql!("SELECT * FROM restores ORDER BY at")).await?.iter().map(read).collect()
    }

    /// Those whose original may have gone on.
    pub async fn diverged(database: &Database) -> Result<Vec<Self>, Problem> {
        Ok(Self::all(database).await?.into_iter().filter(|restore| restore.may_have_diverged).collect())
    }

    pub async fn record(&self, database: &Database) -> Result<(), Problem> {
        let Self { at, origin, may_have_diverged, settled_at } = self;
        let insert =
            sql!("INSERT INTO restores VALUES ($1, $2, $3, $4)", *at, Json(origin), *may_have_diverged, *settled_at);
        database.execute(insert).await.map(drop)
    }

    pub async fn settle(&self, database: &Database) -> Result<(), Problem> {
        let update = "UPDATE restores SET settled_at = $1 WHERE at = $2 AND settled_at IS NULL";
        database.execute(sql!(update, Timestamp::now(), self.at)).await.map(drop)
    }
}
