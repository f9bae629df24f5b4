//! A role and a schema for each service, so that none can read another's rows.

use std::{num::NonZeroU32, path::Path, str::FromStr};

use anyhow::{Context as _, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bus::Keyring;
use kit::credentials::Secret;
use reqwest::Url;
use ring::{digest, hmac, pbkdf2};
use schemas::ServiceName;

use crate::tls::Host;

/// PostgreSQL cuts a name at 63 bytes, and a role's name adds the service's to this.
const LONGEST_DATABASE_NAME: usize = 40;
const SCRAM_ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

pub(super) struct Postgres {
    url: Url,
    pub(super) host: Host,
    pub(super) database: String,
}

impl FromStr for Postgres {
    type Err = anyhow::Error;

    /// No refusal repeats the text, which may hold a password.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let form = "--postgres must be postgres://HOST[:PORT]/DATABASE";
        let url =
            Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql")).context(form)?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && !has_option(&url, &["user", "password"]),
            "--postgres takes no user or password: each service gets a role of its own from postgres.sql"
        );
        ensure!(!has_option(&url, &["host", "dbname"]), form);
        let host = url.host_str().context(form)?.parse().map_err(|cause| anyhow!("--postgres: {cause}"))?;
        let database = url.path().trim_start_matches('/').to_owned();
        let is_plain = database.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        ensure!(
            is_plain && (1..=LONGEST_DATABASE_NAME).contains(&database.len()),
            "{form}, where DATABASE is 1 to {LONGEST_DATABASE_NAME} letters, digits, `_` or `-`"
        );
        Ok(Self { url, host, database })
    }
}

impl Postgres {
    /// `None` for a service without a store.
    pub(super) fn url(&self, service: ServiceName, keyring: &Keyring, ca_file: Option<&Path>) -> Option<Secret> {
        let mut url = self.url.clone();
        url.set_username(&self.role(service)?).ok()?;
        url.set_password(Some(password(service, keyring).expose())).ok()?;
        if let Some(ca_file) = ca_file.filter(|_| !has_option(&self.url, &["sslmode", "ssl-mode"])) {
            url.query_pairs_mut().append_pair("sslmode", "verify-full");
            if !has_option(&self.url, &["sslrootcert", "ssl-root-cert", "ssl-ca"]) {
                url.query_pairs_mut().append_pair("sslrootcert", &ca_file.to_string_lossy());
            }
        }
        Some(String::from(url).into())
    }

    pub(super) fn sql(&self, keyring: &Keyring) -> String {
        let database = &self.database;
        let roles = ServiceName::ALL.iter().filter_map(|&service| {
            let role = self.role(service)?;
            let verifier = scram_verifier(&password(service, keyring), &role);
            Some(format!(
                r#"DO $$ BEGIN CREATE ROLE "{role}"; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
ALTER ROLE "{role}" LOGIN PASSWORD '{verifier}';
ALTER ROLE "{role}" SET search_path = "{role}";
GRANT CONNECT ON DATABASE "{database}" TO "{role}";
GRANT "{role}" TO CURRENT_USER;
CREATE SCHEMA IF NOT EXISTS "{role}" AUTHORIZATION "{role}";

"#
            ))
        });
        let roles: String = roles.collect();
        format!(
            r#"-- Written by `chancery cluster init`. Run it in the database {database}, as a superuser or as an owner of the
-- database who may create roles. It is safe to repeat.
BEGIN;
SET LOCAL client_min_messages = warning;
DO $$ BEGIN
    IF current_database() <> '{database}' THEN RAISE 'connect to the database {database} first'; END IF;
END $$;

{roles}COMMIT;
"#
        )
    }

    /// Roles belong to the whole server. The database's name keeps two installations' roles apart.
    fn role(&self, service: ServiceName) -> Option<String> {
        (service != ServiceName::Gateway).then(|| format!("{}_{service}", self.database))
    }
}

fn has_option(url: &Url, names: &[&str]) -> bool {
    url.query_pairs().any(|(name, _)| names.contains(&name.as_ref()))
}

fn password(service: ServiceName, keyring: &Keyring) -> Secret {
    keyring.derive(&format!("postgres {service}")).into()
}

/// The form in which PostgreSQL stores a password (RFC 5803), so that the password cannot reach its statement log.
/// A password is random and has one use, so the salt need not be.
fn scram_verifier(password: &Secret, salt: &str) -> String {
    let mut salted = [0; digest::SHA256_OUTPUT_LEN];
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        SCRAM_ROUNDS,
        salt.as_bytes(),
        password.expose().as_bytes(),
        &mut salted,
    );
    let key = |name: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &salted), name.as_bytes());
    let stored = digest::digest(&digest::SHA256, key("Client Key").as_ref());
    let [salt, stored, server] =
        [salt.as_bytes(), stored.as_ref(), key("Server Key").as_ref()].map(|bytes| BASE64_STANDARD.encode(bytes));
    format!("SCRAM-SHA-256${SCRAM_ROUNDS}:{salt}${stored}:{server}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_server_is_verified_unless_the_url_says_otherwise() {
        for (given, ca_file, expected) in [
            ("", Some("/a b&c"), Some("sslmode=verify-full&sslrootcert=%2Fa+b%26c")),
            ("?sslrootcert=/own", Some("/ca"), Some("sslrootcert=/own&sslmode=verify-full")),
            ("?sslmode=disable", Some("/ca"), Some("sslmode=disable")),
            ("", None, None),
        ] {
            let postgres: Postgres = format!("postgresql://db:1/app{given}").parse().unwrap();
            let url = postgres.url(ServiceName::Llm, &Keyring::generate(), ca_file.map(Path::new)).unwrap();
            let url = Url::parse(url.expose()).unwrap();
            assert_eq!((url.username(), url.query()), ("app_llm", expected));
        }
    }
}
