//! Bringing a store up to this release's format.

use std::{fmt::Display, time::Duration};

use sqlx::{
    AnyPool, Executor, SqlStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use super::{database::may_pass, postgres};
use crate::fail_point::fail_point;

/// Each service has a schema of its own, and waits for no other's migrations.
const TAKE_TURNS: &str = "SELECT count(pg_advisory_xact_lock(hashtext(current_schema()), 0))";
const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn alone(pool: &AnyPool, migrations: &[&'static str]) -> anyhow::Result<()> {
    fail_point("sql.before_migration");
    explain(migrator(migrations).run(pool).await, migrations)?;
    fail_point("sql.after_migration");
    Ok(())
}

/// In one transaction, which holds the lock. sqlx's own lock belongs to the connection, so a replica that was paused
/// at the wrong moment would keep every other from starting.
pub(super) async fn shared(pool: &AnyPool, migrations: &[&'static str]) -> anyhow::Result<()> {
    let mut migrator = migrator(migrations);
    migrator.set_locking(false);
    let mut attempt = 1;
    loop {
        match take_turn(pool, &migrator).await {
            Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _))
                if attempt < ATTEMPTS && may_pass(&error) =>
            {
                tracing::warn!(%error, "the migration was interrupted; trying again");
                tokio::time::sleep(PAUSE).await;
                attempt += 1;
            }
            done => return explain(done, migrations),
        }
    }
}

async fn take_turn(pool: &AnyPool, migrator: &Migrator) -> Result<(), MigrateError> {
    let mut tx = pool.begin().await?;
    tx.execute(postgres::MIGRATION_SETTINGS).await?;
    tx.execute(TAKE_TURNS).await?;
    migrator.run_direct(None, &mut *tx, false).await?;
    Ok(tx.commit().await?)
}

fn migrator(migrations: &[&'static str]) -> Migrator {
    let numbered = migrations.iter().zip(1..).map(|(text, version)| {
        Migration::new(version, "".into(), MigrationType::Simple, SqlStr::from_static(text), false)
    });
    Migrator::with_migrations(numbered.collect())
}

fn explain(outcome: Result<(), MigrateError>, migrations: &[&str]) -> anyhow::Result<()> {
    match outcome {
        Err(MigrateError::VersionMissing(version)) => anyhow::bail!(too_new(version, migrations)),
        done => Ok(done?),
    }
}

/// Why a store that has had more migrations than these is refused.
pub fn too_new(format: impl Display, migrations: &[&str]) -> String {
    format!("it has format {format}, and this release reads up to {}: upgrade it", migrations.len())
}
