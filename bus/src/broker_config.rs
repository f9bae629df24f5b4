//! The accounts and users of nats-server, generated from the tables in `schemas`.
//!
//! Clients have an account of their own. The broker sends replies and deliveries to any subject that a requester
//! names, unchecked, and an account is the one boundary that those cannot cross. Only tasks go in and results out.

use schemas::{OrgId, ServiceName, subject::Rights};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::Keyring;

/// Sets up the streams of the services' account. Only the host's tools use it.
pub(crate) const SERVICES_ADMIN: &str = "admin-services";
pub(crate) const CLIENTS_ADMIN: &str = "admin-clients";

/// The NATS user that acts as an organisation's service account.
pub fn client_user(org: &OrgId) -> String {
    format!("client-{org}")
}

/// The value of `accounts` in nats-server's configuration, which may be written as JSON.
pub fn accounts(keyring: &Keyring) -> Value {
    let admin = |name: &str| json!({"user": name, "password": keyring.password(name).expose_secret()});
    let limited = |name: &str, rights: Rights| {
        let mut user = admin(name);
        user["permissions"] = json!({"publish": {"allow": rights.publish}, "subscribe": {"allow": rights.subscribe}});
        user
    };
    let mut services = vec![admin(SERVICES_ADMIN)];
    services.extend(ServiceName::ALL.iter().map(|&service| limited(service.into(), Rights::of_service(service))));
    let org = OrgId::default();
    json!({
        "SERVICES": {
            "jetstream": "enabled",
            "users": services,
            "exports": [{"service": "tasks.>", "accounts": ["CLIENTS"]}],
            "imports": [{"service": {"account": "CLIENTS", "subject": "results.>"}}],
        },
        "CLIENTS": {
            "jetstream": "enabled",
            "users": [admin(CLIENTS_ADMIN), limited(&client_user(&org), Rights::of_client(&org))],
            "exports": [{"service": "results.>", "accounts": ["SERVICES"]}],
            "imports": [{"service": {"account": "SERVICES", "subject": "tasks.>"}}],
        },
    })
}
