//! The accounts and users of nats-server, generated from the tables in `schemas`.
//!
//! The broker sends replies and deliveries to any subject that a requester names, unchecked, and an account is the one
//! boundary that those cannot cross. So each service, and each organisation's clients, has an account that holds no
//! stream and from which only its own rights lead out. `session` alone shares an account with streams, which are its
//! own: a pull across accounts ends at an empty message, and would strand the tasks behind one.

use std::collections::{BTreeMap, BTreeSet};

use schemas::{
    OrgId, ServiceName,
    partition::Partition,
    seat::{self, DEFAULT_SEATS, Sender},
    subject::{self, Rights},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{
    Keyring,
    callout::{self, Issuer},
};

/// Holds every stream but the results. An account's name is also its folder in the broker's store.
const SERVICES: &str = "SERVICES";
const SYSTEM: &str = "$SYS";
/// Sets up the streams of the services' account. Only the host's tools use it.
pub(crate) const SERVICES_ADMIN: &str = "admin-services";
pub(crate) const MONITOR: &str = "monitor";
pub(crate) const HEALTH: &str = "$SYS.REQ.SERVER.PING.HEALTHZ";
/// Unless an account imports this, the broker answers all of its JetStream requests with "not enabled".
const ACCOUNT_INFO: &str = "$JS.API.INFO";

/// For how long the broker carries the replies to one request between a client and a service.
const LONGEST_REPLY: &str = "15m";

/// The NATS user that acts as an organisation's service account.
pub fn client_user(org: &OrgId) -> String {
    format!("client-{org}")
}

pub(crate) fn results_admin(org: &OrgId) -> String {
    format!("admin-results-{org}")
}

fn service_account(service: ServiceName) -> String {
    if service == ServiceName::Session { SERVICES.into() } else { format!("SERVICE_{service}") }
}

pub(crate) fn seat_account(number: u16) -> String {
    format!("SEAT_{number}")
}

/// Where `identity` asks for a stream in a seat's account.
pub(crate) fn seat_stream_request(number: impl std::fmt::Display, stream: &str) -> String {
    seat::stamped(number, &format!("create.{stream}"))
}

/// The value of `auth_callout`. Only clients that are none of the broker's own users are put to `identity`.
pub(crate) fn callout(keyring: &Keyring) -> Value {
    let account = service_account(ServiceName::Identity);
    let issuer = Issuer::public_key(keyring);
    json!({"issuer": issuer, "account": account, "allowed_accounts": [account], "auth_users": [ServiceName::Identity]})
}

fn clients_account(org: &OrgId) -> String {
    format!("CLIENTS_{org}")
}

/// The default organisation's results are stored under the name that its account has always had.
fn results_account(org: &OrgId) -> String {
    if *org == OrgId::default() { "CLIENTS".into() } else { format!("RESULTS_{org}") }
}

/// The value of `accounts` in nats-server's configuration, which may be written as JSON.
pub fn accounts(keyring: &Keyring) -> Value {
    accounts_for(keyring, &[OrgId::default()])
}

/// A further organisation only adds to the configuration, so a running server takes it in. That needs two reloads:
/// nats-server connects the request imports only of accounts that it had before the reload.
pub fn accounts_for(keyring: &Keyring, orgs: &[OrgId]) -> Value {
    accounts_with(keyring, orgs, DEFAULT_SEATS)
}

pub(crate) fn accounts_with(keyring: &Keyring, orgs: &[OrgId], seats: u16) -> Value {
    let mut plan = Plan { keyring, accounts: BTreeMap::new() };
    plan.add_store(SERVICES, SERVICES_ADMIN);
    let monitor = Rights { publish: vec![HEALTH.into()], subscribe: vec![format!("{}.>", subject::inbox(MONITOR))] };
    plan.add_user(SYSTEM, MONITOR, Some(&monitor));
    let services: Vec<_> = ServiceName::ALL.iter().map(|&name| (name, Rights::of_service(name))).collect();
    for (service, rights) in &services {
        plan.add_service(*service, rights, &services);
    }
    for org in orgs {
        plan.add_org(org);
    }
    plan.add_seats(seats);
    let [gateway, tools] = [ServiceName::Gateway, ServiceName::Tools].map(service_account);
    plan.allow(&gateway, "subscribe", &[seat::ALL_INBOUND]);
    plan.allow(&gateway, "publish", &[seat::REPLIES, &seat::outbound("*", seat::HEARTBEATS)]);
    plan.allow(&tools, "publish", &[&seat::outbound("*", &seat::worker("*"))]);
    plan.accounts.into_iter().map(|(name, account)| (name, account.config())).collect()
}

#[derive(Default)]
struct Account {
    has_streams: bool,
    users: Vec<Value>,
    exports: BTreeSet<(Crossing, String)>,
    /// Each from an account, by its subject there, and by its subject here if that is another.
    imports: BTreeSet<(Crossing, String, String, Option<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
enum Crossing {
    /// Goes to the exporter. The broker swaps its reply subject for one that leads only back.
    #[strum(serialize = "service")]
    Request,
    /// Comes from the exporter, and reaches the importer's subscribers and nothing else.
    #[strum(serialize = "stream")]
    Message,
}

struct Plan<'a> {
    keyring: &'a Keyring,
    accounts: BTreeMap<String, Account>,
}

impl Plan<'_> {
    /// What a service publishes goes to the services that may subscribe to it or, if none may, to the streams.
    fn add_service(&mut self, service: ServiceName, rights: &Rights, all: &[(ServiceName, Rights)]) {
        let account = service_account(service);
        self.add_user(&account, service.into(), Some(rights));
        self.import(Crossing::Request, &account, SERVICES, ACCOUNT_INFO);
        for published in &rights.publish {
            let listeners: Vec<_> = all.iter().filter(|(_, peer)| overlaps_any(published, &peer.subscribe)).collect();
            if listeners.is_empty() {
                self.import(Crossing::Request, &account, SERVICES, published);
            }
            for (listener, _) in listeners {
                self.import(Crossing::Message, &service_account(*listener), &account, published);
            }
        }
        for heard in &rights.subscribe {
            if !all.iter().any(|(_, peer)| overlaps_any(heard, &peer.publish)) {
                self.import(Crossing::Message, &account, SERVICES, heard);
            }
        }
    }

    fn add_org(&mut self, org: &OrgId) {
        let (clients, store, rights) = (clients_account(org), results_account(org), Rights::of_client(org));
        self.add_store(&store, &results_admin(org));
        self.add_user(&clients, &client_user(org), Some(&rights));
        for published in &rights.publish {
            let exporter = if published.starts_with("$JS.") { &store } else { SERVICES };
            self.import(Crossing::Request, &clients, exporter, published);
        }
        self.import(Crossing::Message, &clients, &store, subject::CLIENT_INBOXES);
        self.import(Crossing::Request, SERVICES, &store, &subject::results(org));
        // Live results come straight from `session`: the broker does not pass on a request as a message.
        self.import(Crossing::Message, &clients, SERVICES, &subject::results(org));
        self.join_gateway(&clients, &Sender::Host(org.clone()));
        self.allow(&clients, "publish", &seat::REQUESTS);
        self.allow(&clients, "subscribe", &[seat::HEARTBEATS]);
    }

    fn join_gateway(&mut self, account: &str, sender: &Sender) {
        let gateway = service_account(ServiceName::Gateway);
        for request in seat::REQUESTS {
            self.import_as(account, &gateway, &seat::inbound(sender, request), request.into());
        }
        let heartbeats = seat::outbound(sender, seat::HEARTBEATS);
        self.account(&gateway).exports.insert((Crossing::Message, heartbeats.clone()));
        self.account(account).imports.insert((Crossing::Message, gateway, heartbeats, Some(seat::HEARTBEATS.into())));
    }

    /// For a subject whose way across accounts is laid by hand.
    fn allow(&mut self, account: &str, verb: &str, more: &[&str]) {
        for user in &mut self.account(account).users {
            if let Some(Value::Array(subjects)) = user.pointer_mut(&format!("/permissions/{verb}/allow")) {
                subjects.extend(more.iter().map(|&subject| subject.into()));
            }
        }
    }

    /// See [`schemas::seat`]. A seat holds its own stream of results, and all that leads out of it is stamped.
    fn add_seats(&mut self, seats: u16) {
        let identity = service_account(ServiceName::Identity);
        for number in 0..seats {
            let account = seat_account(number);
            self.account(&account).has_streams = true;
            for queued in ["tasks.>", "events.>"] {
                self.import_as(&account, SERVICES, &seat::stamped(number, queued), queued.into());
            }
            self.import_as(SERVICES, &account, "results.>", seat::stamped(number, "results.>"));
            self.import_as(&identity, &account, "$JS.API.STREAM.CREATE.*", seat_stream_request(number, "*"));
            self.join_gateway(&account, &Sender::Seat(number));
            let (tools, calls) = (service_account(ServiceName::Tools), seat::worker("*"));
            self.import_as(&tools, &account, &calls, seat::outbound(number, &calls));
        }
        self.import(Crossing::Request, &identity, SYSTEM, &callout::kick_subject("*"));
        let fixed = [subject::TRANSIT_BUCKET, subject::BODIES_BUCKET, subject::ARTIFACTS_BUCKET]
            .map(|name| format!("OBJ_{name}"));
        let fixed = fixed
            .into_iter()
            .chain([subject::INPUTS_STREAM, subject::APPROVALS_STREAM].map(String::from))
            .chain(Partition::possible().map(Partition::stream));
        let changes = |name: String| {
            ["STREAM.CREATE.NAME", "STREAM.UPDATE.NAME", "CONSUMER.CREATE.NAME.>"]
                .map(|api| format!("$JS.API.{}", api.replace("NAME", &name)))
        };
        self.allow(
            &identity,
            "publish",
            &[callout::REPLIES, &callout::kick_subject("*"), &seat_stream_request("*", "*")],
        );
        self.allow(&identity, "subscribe", &[callout::REQUESTS]);
        let denied: Value = fixed.flat_map(changes).collect();
        for user in &mut self.account(&identity).users {
            user["permissions"]["publish"]["deny"] = denied.clone();
        }
    }

    fn import_as(&mut self, importer: &str, exporter: &str, subject: &str, local: String) {
        self.account(exporter).exports.insert((Crossing::Request, subject.into()));
        self.account(importer).imports.insert((Crossing::Request, exporter.into(), subject.into(), Some(local)));
    }

    fn add_store(&mut self, account: &str, admin: &str) {
        self.account(account).has_streams = true;
        self.add_user(account, admin, None);
    }

    fn add_user(&mut self, account: &str, name: &str, rights: Option<&Rights>) {
        let mut user = json!({"user": name, "password": self.keyring.password(name).expose_secret()});
        if let Some(Rights { publish, subscribe }) = rights {
            user["permissions"] = json!({"publish": {"allow": publish}, "subscribe": {"allow": subscribe}});
        }
        self.account(account).users.push(user);
    }

    fn import(&mut self, crossing: Crossing, importer: &str, exporter: &str, subject: &str) {
        if importer != exporter {
            self.account(exporter).exports.insert((crossing, subject.into()));
            self.account(importer).imports.insert((crossing, exporter.into(), subject.into(), None));
        }
    }

    fn account(&mut self, name: &str) -> &mut Account {
        self.accounts.entry(name.into()).or_default()
    }
}

impl Account {
    fn config(self) -> Value {
        let exports = self.exports.into_iter().map(|(crossing, subject)| match crossing {
            Crossing::Request if subject.starts_with("from.") || subject == seat::worker("*") => {
                json!({"service": subject, "response_type": "stream", "response_threshold": LONGEST_REPLY})
            }
            Crossing::Request if has_many_replies(&subject) => json!({"service": subject, "response_type": "stream"}),
            _ => json!({<&str>::from(crossing): subject}),
        });
        let imports = self.imports.into_iter().map(|(crossing, from, subject, local)| {
            let mut import = json!({<&str>::from(crossing): {"account": from, "subject": subject}});
            if let Some(local) = local {
                import["to"] = local.into();
            }
            import
        });
        let mut config =
            json!({"users": self.users, "exports": Vec::from_iter(exports), "imports": Vec::from_iter(imports)});
        if self.has_streams {
            config["jetstream"] = "enabled".into();
        }
        config
    }
}

fn has_many_replies(request: &str) -> bool {
    request.starts_with("$JS.API.CONSUMER.MSG.NEXT.")
        || request.strip_prefix("$JS.API.DIRECT.GET.").is_some_and(Partition::is_stream)
}

fn overlaps_any(pattern: &str, others: &[String]) -> bool {
    others.iter().any(|other| overlap(pattern, other))
}

/// Whether some subject matches both patterns.
fn overlap(one: &str, other: &str) -> bool {
    let (mut one, mut other) = (one.split('.'), other.split('.'));
    loop {
        match (one.next(), other.next()) {
            (None, None) | (Some(">"), Some(_)) | (Some(_), Some(">")) => return true,
            (Some(a), Some(b)) if a == b || a == "*" || b == "*" => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_overlap_when_a_subject_matches_both() {
        for (one, other) in [("a.b", "a.b"), ("a.*.c", "a.b.*"), ("a.>", "*.b.c")] {
            assert!(overlap(one, other) && overlap(other, one), "{one} {other}");
        }
        for (one, other) in [("a.b", "a.c"), ("a.*", "a.*.c"), ("a.>", "a")] {
            assert!(!overlap(one, other) && !overlap(other, one), "{one} {other}");
        }
    }

    /// The broker would deliver a message once for each of two rights that cover it.
    #[test]
    fn no_two_rights_that_cross_an_account_overlap() {
        let apart = ServiceName::ALL.iter().filter(|&&service| service_account(service) != SERVICES);
        for rights in apart.map(|&service| Rights::of_service(service)).chain([Rights::of_client(&OrgId::default())]) {
            for (at, right) in rights.publish.iter().enumerate() {
                assert!(!overlaps_any(right, &rights.publish[..at]), "{right}");
            }
        }
    }

    /// A consumer's deliver subject is in its stream's account, where the others' streams are too.
    #[test]
    fn only_the_service_that_founds_organisations_may_create_a_consumer() {
        for &service in ServiceName::ALL.iter().filter(|&&service| service != ServiceName::Identity) {
            let rights = Rights::of_service(service).publish;
            for api in ["$JS.API.CONSUMER.CREATE.>", "$JS.API.CONSUMER.DURABLE.>"] {
                assert!(!overlaps_any(api, &rights), "{service}");
            }
        }
    }
}
