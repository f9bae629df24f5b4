//! The services' stores, in SQLite or in PostgreSQL.

use kit::sql::Database;
use schemas::ServiceName;

use crate::{Installation, Postgres};

/// Puts every installation on PostgreSQL, save those that ask for SQLite.
pub(crate) fn is_postgres_run() -> bool {
    std::env::var_os("CHANCERY_TEST_POSTGRES").is_some_and(|value| !value.is_empty())
}

impl Installation {
    /// The server that this installation has to itself.
    pub fn postgres(&self) -> &Postgres {
        self.database.as_ref().expect("the installation is on SQLite")
    }

    pub(crate) async fn start_postgres(&mut self) {
        self.keep_stores_in(Postgres::start().await);
    }

    /// Before its first start.
    pub fn keep_stores_in(&mut self, postgres: Postgres) {
        let url = self.database.insert(postgres).owner_url();
        self.set_env("CHANCERY_DATABASE_URL", &url);
    }

    /// A service's store, opened with that service's rights.
    pub async fn store(&self, service: ServiceName) -> Database {
        let store = match self.credentials(service).database_url {
            Some(url) => Database::postgres(url.expose()).await,
            None => Database::sqlite(&self.data().join(format!("stores/{service}.sqlite"))).await,
        };
        store.unwrap_or_else(|error| panic!("cannot open the store of {service}: {error:#}"))
    }

    /// Leaves a service with no store, as its loss would. The installation must be stopped.
    pub async fn remove_store(&self, service: ServiceName) {
        if self.database.is_some() {
            let drop_tables = "DO $$ DECLARE name text; BEGIN
                FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = current_schema() LOOP
                    EXECUTE format('DROP TABLE %I CASCADE', name);
                END LOOP;
            END $$";
            self.store(service).await.execute(kit::sql!(drop_tables)).await.expect("a role owns its tables");
            return;
        }
        for suffix in ["", "-wal", "-shm"] {
            let removed = std::fs::remove_file(self.data().join(format!("stores/{service}.sqlite{suffix}")));
            assert!(removed.is_ok() || !suffix.is_empty(), "{service} had no store");
        }
    }
}
