//! Every subject and stream name, and who may use which.

use crate::{InstanceId, OrgId, ServiceName, SessionId, TaskId, endpoint::ROUTES, partition::Partition, seat};

/// The first [`Partition`] of the session logs, and by default the only one.
pub const SESSIONS_STREAM: &str = "SESSIONS";
pub const INPUTS_STREAM: &str = "INPUTS";
pub const APPROVALS_STREAM: &str = "APPROVALS";
/// Large bodies of requests and replies, kept for minutes.
pub const TRANSIT_BUCKET: &str = "TRANSIT";
/// Large bodies of stored messages, kept for good.
pub const BODIES_BUCKET: &str = "BODIES";
/// The content of artifacts, unless the configuration names another store.
pub const ARTIFACTS_BUCKET: &str = "ARTIFACTS";

/// A [`crate::task::Task`] that has ended or needs a person. Unstored: a waiter also polls.
pub const ALL_NOTICES: &str = "notice.*.*";
/// A [`crate::tools::CancelCalls`], for every `tools` replica.
pub const CANCEL_CALLS: &str = "cancel.calls";
/// Carries a [`SessionId`]. Asks the `llm` that is writing its reply to announce the text so far again.
pub const RECAP: &str = "recap";
/// An `llm` replica tells the others its instance's id.
pub const LLM_PEERS: &str = "peers.llm";
/// Carries a [`crate::BotName`]. Tells the `gateways` replica that holds the bot that another has changed its rows.
pub const BOT_CHANGED: &str = "peers.gateways";
/// Tells `session` to ask `identity` for the organisations again.
pub const ORGS_CHANGED: &str = "orgs.changed";
/// Asks every process to say that it is there.
pub const ROLL_CALL: &str = "presence.call";
/// A [`crate::service::Instance`].
pub const PRESENT: &str = "presence.answer";
/// A [`crate::catalogue::readings::Scrape`], for every process.
pub const SCRAPE: &str = "metrics.call";
/// Where stock clients take their replies and deliveries.
pub const CLIENT_INBOXES: &str = "_INBOX.>";

/// Each organisation has its own, because a stream de-duplicates message ids across all of its subjects.
pub fn tasks_stream(org: &OrgId) -> String {
    format!("TASKS_{org}")
}

pub fn results_stream(org: &OrgId) -> String {
    format!("RESULTS_{org}")
}

pub fn tasks(org: &OrgId) -> String {
    format!("tasks.{org}")
}

/// What clients publish to trigger schedules. It shares the organisation's queue with its tasks.
pub fn events(org: &OrgId) -> String {
    format!("events.{org}.*")
}

/// Tasks that a service has checked already. They share the organisation's queue with its clients' tasks.
pub fn intake(org: &OrgId) -> String {
    format!("intake.{org}")
}

pub fn result(org: &OrgId, task: &TaskId) -> String {
    format!("results.{org}.{task}")
}

pub fn results(org: &OrgId) -> String {
    format!("results.{org}.>")
}

pub fn notice(org: &OrgId, task: impl std::fmt::Display) -> String {
    format!("notice.{org}.{task}")
}

/// A [`crate::session::Wake`] from `sender`.
pub fn inputs(sender: ServiceName) -> String {
    format!("inputs.{sender}")
}

/// In the first partition.
pub fn session_log(session: &SessionId) -> String {
    Partition::FIRST.subject(session)
}

/// The broker's word that it has stored an entry. A subscriber to the log itself would see rejected appends too.
pub fn session_stored(session: &SessionId) -> String {
    format!("stored.session.{session}")
}

pub fn session_delta(session: &SessionId) -> String {
    format!("session.{session}.delta")
}

/// Tells one `session` replica that another has appended to a log that it drives.
pub fn nudge(worker: &InstanceId) -> String {
    format!("nudge.{worker}")
}

pub fn approvals(session: &SessionId) -> String {
    format!("approvals.{session}")
}

/// A [`crate::catalogue::readings::Answer`] from `service`.
pub fn readings(service: impl std::fmt::Display) -> String {
    format!("metrics.answer.{service}")
}

pub fn request(server: ServiceName, caller: impl std::fmt::Display, endpoint: &str) -> String {
    format!("rpc.{server}.{caller}.{endpoint}")
}

/// Tells a server that a caller no longer wants a reply.
pub fn abort(server: ServiceName, caller: impl std::fmt::Display) -> String {
    format!("abort.{server}.{caller}")
}

/// The prefix of the replies that `server` sends to `caller`.
pub fn replies(caller: ServiceName, server: impl std::fmt::Display) -> String {
    format!("reply.{caller}.{server}")
}

/// The prefix of the broker's own replies to a service or a tool of the host.
pub fn inbox(user: impl std::fmt::Display) -> String {
    format!("_INBOX_{user}")
}

/// The subjects that one NATS user may use. The broker's accounts are generated from them too, and a subject that some
/// service may subscribe to is taken to be unstored: to follow a stream, subscribe to what it republishes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rights {
    pub publish: Vec<String>,
    pub subscribe: Vec<String>,
}

impl Rights {
    pub fn of_service(service: ServiceName) -> Self {
        let mut rights = Self::default();
        rights.publish(&[PRESENT, &readings(service)]);
        rights.subscribe(&[SCRAPE]);
        rights.subscribe(&[ROLL_CALL, &format!("{}.>", inbox(service)), &format!("{}.>", replies(service, "*"))]);
        for route in ROUTES {
            if route.server == service {
                rights.subscribe(&[&request(service, "*", route.name), &abort(service, "*")]);
                rights.publish.extend(route.callers.iter().map(|caller| format!("{}.>", replies(*caller, service))));
            }
            if route.callers.contains(&service) {
                rights.publish(&[&request(route.server, service, route.name), &abort(route.server, service)]);
            }
        }
        rights.read_bucket(TRANSIT_BUCKET);
        rights.write_bucket(TRANSIT_BUCKET);
        match service {
            ServiceName::Session => {
                rights.publish(&[
                    "session.*",
                    "logs.*.*",
                    "intake.*",
                    "results.>",
                    ALL_NOTICES,
                    "nudge.*",
                    CANCEL_CALLS,
                ]);
                rights.publish(&[&inputs(service), "$JS.ACK.>"]);
                rights.publish(&["$JS.API.CONSUMER.INFO.*.session", "$JS.API.CONSUMER.MSG.NEXT.*.session"]);
                rights.publish(&[&seat::stamped("*", "results.>")]);
                rights.subscribe(&["nudge.*", ORGS_CHANGED]);
                rights.read_logs();
                rights.write_bucket(BODIES_BUCKET);
                rights.ask_logs("STREAM.INFO");
                rights.ask_logs("STREAM.MSG.DELETE");
                rights.publish(&[&format!("$JS.API.STREAM.MSG.DELETE.OBJ_{BODIES_BUCKET}")]);
            }
            ServiceName::Gateway => {
                rights.publish(&[ROLL_CALL, SCRAPE, RECAP, "$JS.API.CONSUMER.INFO.*.session"]);
                rights.subscribe(&[&readings("*")]);
                rights.subscribe(&[PRESENT, ALL_NOTICES, "stored.session.*", "session.*.delta"]);
                rights.read_logs();
            }
            ServiceName::Llm => {
                rights.publish(&["session.*.delta", LLM_PEERS]);
                rights.subscribe(&[RECAP, LLM_PEERS]);
            }
            ServiceName::Gateways => {
                rights.publish(&[RECAP, BOT_CHANGED]);
                rights.subscribe(&[ALL_NOTICES, "session.*.delta", BOT_CHANGED]);
            }
            ServiceName::Permissions => rights.publish(&["approvals.*", &inputs(service)]),
            ServiceName::Receipts => rights.publish(&[&inputs(service)]),
            ServiceName::Tools => {
                rights.subscribe(&[CANCEL_CALLS]);
                rights.read_bucket(ARTIFACTS_BUCKET);
                rights.write_bucket(ARTIFACTS_BUCKET);
                rights.publish(&[&format!("$JS.API.STREAM.PURGE.OBJ_{ARTIFACTS_BUCKET}")]);
            }
            ServiceName::Identity => {
                // It makes each organisation's queue, and that asks for the whole of these rights.
                rights.publish.retain(|subject| !subject.starts_with("$JS.API.STREAM.INFO."));
                rights.publish.extend(["INFO", "CREATE", "UPDATE"].map(|verb| format!("$JS.API.STREAM.{verb}.*")));
                rights.publish(&["$JS.API.CONSUMER.CREATE.*.session", ORGS_CHANGED]);
            }
            ServiceName::Registry
            | ServiceName::Memory
            | ServiceName::Skills
            | ServiceName::Scheduler
            | ServiceName::Mcp => {}
        }
        for subjects in [&mut rights.publish, &mut rights.subscribe] {
            subjects.sort();
            subjects.dedup();
        }
        rights
    }

    /// A client publishes its organisation's tasks and events, and reads its results live or from their stream.
    pub fn of_client(org: &OrgId) -> Self {
        let mut rights = Self::of_reader(&results_stream(org), results(org));
        rights.publish.splice(..0, [tasks(org), events(org)]);
        rights
    }

    pub(crate) fn of_reader(results: &str, live: String) -> Self {
        let mut rights = Self::default();
        rights.publish(&["$JS.API.INFO", "$JS.API.STREAM.NAMES"]);
        rights.publish.extend([
            format!("$JS.API.STREAM.INFO.{results}"),
            format!("$JS.API.STREAM.MSG.GET.{results}"),
            format!("$JS.API.CONSUMER.*.{results}"),
            format!("$JS.API.CONSUMER.*.{results}.>"),
            format!("$JS.API.CONSUMER.DURABLE.CREATE.{results}.*"),
            format!("$JS.API.CONSUMER.MSG.NEXT.{results}.*"),
            format!("$JS.ACK.{results}.>"),
            format!("$JS.FC.{results}.>"),
        ]);
        rights.subscribe(&[CLIENT_INBOXES, &live]);
        rights
    }

    fn publish(&mut self, subjects: &[&str]) {
        self.publish.extend(subjects.iter().map(ToString::to_string));
    }

    fn subscribe(&mut self, subjects: &[&str]) {
        self.subscribe.extend(subjects.iter().map(ToString::to_string));
    }

    fn read_logs(&mut self) {
        self.publish.push(format!("$JS.API.STREAM.INFO.{SESSIONS_STREAM}"));
        self.ask_logs("STREAM.MSG.GET");
        self.ask_logs("DIRECT.GET");
        self.read_bucket(BODIES_BUCKET);
    }

    /// Of every possible partition, so that more of them need no new rights.
    fn ask_logs(&mut self, verb: &str) {
        self.publish.extend(Partition::possible().map(|partition| format!("$JS.API.{verb}.{}", partition.stream())));
    }

    fn read_bucket(&mut self, bucket: &str) {
        self.publish.extend([
            format!("$JS.API.STREAM.INFO.OBJ_{bucket}"),
            format!("$JS.API.STREAM.MSG.GET.OBJ_{bucket}"),
            format!("$JS.API.DIRECT.GET.OBJ_{bucket}"),
            format!("$JS.API.DIRECT.GET.OBJ_{bucket}.>"),
        ]);
    }

    fn write_bucket(&mut self, bucket: &str) {
        self.publish.push(format!("$O.{bucket}.>"));
    }
}
