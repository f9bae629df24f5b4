//! Where the services keep their rows: in SQLite files, or each under its own role in a PostgreSQL database.

use std::{collections::BTreeMap, fs};

use anyhow::{Context as _, bail, ensure};
use bus::Keyring;
use kit::{credentials::Secret, sql, sql::Database};
use reqwest::Url;
use schemas::ServiceName;

use crate::data_dir::DataDir;

/// Holds the URL of a login that may create roles and schemas.
pub(super) const VARIABLE: &str = "CHANCERY_DATABASE_URL";
/// Stands in `stores/`, in place of the SQLite files.
const MARKER: &str = "in-postgresql";

const NAME_ROLE: &str = "SELECT set_config('chancery.role', $1, true), set_config('chancery.password', $2, true)";
/// A role's default search path starts with the schema of its own name, which no other role may enter.
const CREATE_ROLE: &str = "DO $$ DECLARE name text := current_setting('chancery.role'); BEGIN
    IF to_regrole(name) IS NULL THEN
        EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L', name, current_setting('chancery.password'));
    END IF;
    IF to_regnamespace(name) IS NULL THEN
        EXECUTE format('GRANT %I TO CURRENT_USER', name);
        EXECUTE format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), name);
        EXECUTE format('CREATE SCHEMA AUTHORIZATION %I', name);
    END IF;
END $$";

/// Returns each service's URL, or none for SQLite. An installation stays with the stores that it began with:
/// empty ones would forget which effects have run.
pub(crate) async fn prepare(data: &DataDir, keyring: &Keyring) -> anyhow::Result<BTreeMap<ServiceName, Secret>> {
    let marker = data.stores().join(MARKER);
    let is_bound = marker.try_exists()?;
    let Some(url) = std::env::var(VARIABLE).ok().filter(|url| !url.trim().is_empty()) else {
        ensure!(!is_bound, "this installation keeps its stores in PostgreSQL: set {VARIABLE}");
        return Ok(BTreeMap::new());
    };
    ensure!(
        is_bound || !fs::read_dir(data.stores()).is_ok_and(|mut files| files.next().is_some()),
        "this installation keeps its stores in SQLite: unset {VARIABLE}, or name an empty directory with --data"
    );
    let urls = create_roles(&parse(&url)?, keyring, is_bound).await;
    let urls = urls.with_context(|| format!("cannot use the database that {VARIABLE} names"))?;
    kit::files::write_private(&marker, "").with_context(|| format!("cannot write {}", marker.display()))?;
    Ok(urls)
}

/// Never quotes the URL, which holds a password.
fn parse(url: &str) -> anyhow::Result<Url> {
    match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "postgres" | "postgresql") && url.path().len() > 1 => Ok(url),
        _ => bail!("{VARIABLE} must be like postgres://USER:PASSWORD@HOST/DATABASE, with the password percent-encoded"),
    }
}

async fn create_roles(admin: &Url, keyring: &Keyring, is_bound: bool) -> anyhow::Result<BTreeMap<ServiceName, Secret>> {
    // Roles belong to the whole server, so their names say which installation they are for.
    let installation = Secret::from(keyring.derive("database roles"));
    let role = |service| format!("chancery_{}_{service}", schemas::text::prefix(installation.expose(), 8));
    let database = Database::postgres(admin.as_str()).await?;
    let mut tx = database.begin().await?;
    let ledger = role(ServiceName::Receipts);
    let is_there = tx.fetch_optional(sql!("SELECT 1 FROM pg_namespace WHERE nspname = $1", &ledger)).await?.is_some();
    ensure!(is_there || !is_bound, "it has no schema {ledger}: name the database that this installation began with");
    let mut urls = BTreeMap::new();
    for &service in ServiceName::ALL.iter().filter(|&&service| service != ServiceName::Gateway) {
        let (role, password) = (role(service), Secret::from(keyring.derive(&format!("database {service}"))));
        tx.execute(sql!(NAME_ROLE, &role, password.expose())).await?;
        tx.execute(sql!(CREATE_ROLE)).await.context("its login needs CREATEROLE, and must own the database")?;
        urls.insert(service, log_in_as(admin, &role, &password).to_string().into());
    }
    tx.commit().await?;
    Ok(urls)
}

/// Leaves nothing of the administrator's login, wherever in the URL it was.
fn log_in_as(admin: &Url, role: &str, password: &Secret) -> Url {
    let mut url = admin.clone();
    // These fail only where the URL has no host, and so no login before it.
    let _ = (url.set_username(""), url.set_password(None));
    let options = admin.query_pairs().filter(|(name, _)| name != "user" && name != "password");
    let login = [("user", role), ("password", password.expose())];
    url.query_pairs_mut().clear().extend_pairs(options).extend_pairs(login);
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_gets_the_options_and_none_of_the_login() {
        for (admin, expected) in [
            ("postgres://boss:s%40@db:5/app?sslmode=require", "postgres://db:5/app?sslmode=require&user=r&password=p"),
            ("postgresql:///app?host=/run&user=boss&password=s", "postgresql:///app?host=%2Frun&user=r&password=p"),
        ] {
            assert_eq!(log_in_as(&parse(admin).unwrap(), "r", &String::from("p").into()).as_str(), expected);
        }
    }

    #[test]
    fn a_wrong_url_is_refused_and_not_echoed() {
        for url in ["mysql://boss:hunter2@db/app", "postgres://boss:hunter2@db", "host=db password=hunter2"] {
            assert!(!parse(url).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
