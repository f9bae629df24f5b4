//! The service below the bus, as two replicas on one store. That is a SQLite file, or the PostgreSQL database that
//! `CHANCERY_TEST_DATABASE_URL` names.

mod browsing;

use std::collections::BTreeMap;

use futures::future::join_all;
use kit::sql;
use schemas::{ActorId, Code, Page, PageRequest, SessionId, Timestamp, receipts::*};
use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::{
    book::CHECKPOINT_AFTER,
    fixtures::{Call, output, read, write},
    verify::{Cause, Pins, Trust, Verified, verify},
};

struct Pair {
    replicas: [Arc<Receipts>; 2],
    /// Of an organisation that no other test has.
    context: Context,
    _dir: TempDir,
}

impl Pair {
    async fn start() -> Self {
        let dir = TempDir::new().unwrap();
        let replica = async || {
            let database = match std::env::var("CHANCERY_TEST_DATABASE_URL") {
                Ok(url) => Database::postgres(&url).await.unwrap(),
                Err(_) => Database::sqlite(&dir.path().join("receipts.sqlite")).await.unwrap(),
            };
            database.migrate(store::MIGRATIONS).await.unwrap();
            let (signer, instance) = (crate::signer::Signer::from_seed(&[1; 32]), schemas::InstanceId::generate());
            Receipts::new(database, Author { signer, instance, authority: None }, || {})
        };
        let replicas = [replica().await, replica().await];
        Self { replicas, context: Context::new(OrgId::generate(), ActorId::owner()), _dir: dir }
    }

    async fn send(&self, replica: usize, job: Job) -> Answer {
        self.replicas[replica % 2].submit(self.context.clone(), job).await.unwrap()
    }

    async fn admit(&self, replica: usize, call: &Call, ticket: &str) -> Admission {
        self.send(replica, Job::Decide(call.decision(Decision::Allow))).await;
        match self.send(replica, Job::Admit(call.admit(ticket))).await {
            Answer::Admission(admission) => admission,
            other => panic!("{other:?}"),
        }
    }

    async fn run(&self, replica: usize, call: Call) {
        assert_eq!(self.admit(replica, &call, "t").await, Admission::Admitted { attempt: 1 });
        self.send(replica + 1, Job::Outcome(call.outcome(1))).await;
    }

    async fn export(&self, session: Option<&str>) -> String {
        let session_id = session.map(|id| id.parse().unwrap());
        let (mut request, mut text) =
            (ExportReceipts { session_id, cursor: None, selection: Default::default() }, String::new());
        for replica in self.replicas.iter().cycle() {
            let page = replica.export(&self.context, &request).await.unwrap();
            text += &page.lines;
            let Some(next) = page.next else { break };
            request.cursor = Some(next);
        }
        text
    }

    fn trust(&self) -> Trust {
        Trust::new(&[self.replicas[0].author.signer.public_key()]).unwrap()
    }

    async fn verified(&self, session: Option<&str>) -> Verified {
        verify(self.export(session).await.as_bytes(), &self.trust(), &Pins::default()).unwrap()
    }

    async fn effects(&self, status: Option<EffectStatus>, cursor: Option<String>) -> Page<Effect> {
        let request = ListEffects { status, page: PageRequest { cursor } };
        self.replicas[0].store.org(&self.context.org).effects(&request).await.unwrap()
    }
}

fn count(export: &str, kind: &str) -> usize {
    export.matches(&format!(r#""kind":"{kind}""#)).count()
}

#[tokio::test]
async fn two_replicas_share_chains_without_a_fork() {
    let pair = Pair::start().await;
    join_all((0..180).map(|number| pair.run(number, read(&format!("s{}", number % 7), &number.to_string())))).await;
    let verified = pair.verified(None).await;
    assert_eq!((verified.receipts, verified.chains), (1 + 180 * 3 + 6, 8));
    assert_eq!(pair.verified(Some("s0")).await.receipts, 26 * 3);

    let first = pair.effects(Some(EffectStatus::Succeeded), None).await;
    let second = pair.effects(None, first.next).await;
    assert_eq!((first.items.len(), second.items.len(), second.next), (100, 80, None));
}

#[tokio::test]
async fn of_many_rivals_one_is_admitted() {
    let (pair, call) = (Pair::start().await, write("s", "a"));
    let tickets: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    let replies = join_all(tickets.iter().enumerate().map(|(number, ticket)| pair.admit(number, &call, ticket))).await;
    assert_eq!(replies.iter().filter(|reply| matches!(reply, Admission::Admitted { .. })).count(), 1, "{replies:?}");
    pair.send(0, Job::Outcome(call.outcome(1))).await;
    assert_eq!(pair.admit(1, &call, "late").await, Admission::Finished { output: output(1) });
    let export = pair.export(None).await;
    assert_eq!(["decision", "admission", "outcome"].map(|kind| count(&export, kind)), [1, 1, 1]);
}

#[tokio::test]
async fn what_one_replica_left_is_swept_by_another_and_a_resolution_wakes_the_session() {
    let (pair, call) = (Pair::start().await, write("s", "a"));
    pair.admit(0, &call, "t").await;
    let sweeper = &pair.replicas[1];
    let deadline = Timestamp::now() + 10 * LEASE;
    while pair.effects(Some(EffectStatus::Unknown), None).await.items.is_empty() {
        assert!(Timestamp::now() < deadline, "the lease never lapsed");
        tokio::time::sleep(LEASE / 30).await;
        sweeper.sweep(Timestamp::now(), true).await.unwrap();
    }
    pair.send(0, Job::Resolve(call.resolution(Resolution::Retry, "r"))).await;
    let effect = sweeper.store.org(&pair.context.org).effect(&call.call.id).await.unwrap();
    assert_eq!((effect.status, &effect.arguments), (EffectStatus::Retrying, &call.call.arguments));
    let wakes = sql!("SELECT message FROM outbox WHERE name LIKE $1", format!("{}:%", pair.context.org));
    let [wake] = &sweeper.store.0.fetch_all(wakes).await.unwrap()[..] else { panic!("one wake-up") };
    assert_eq!(wake.json::<Value>("message").unwrap()["wake"]["reason"]["call_id"], call.call.id.as_str());
    assert_eq!(pair.admit(1, &call, "again").await, Admission::Admitted { attempt: 2 });
    assert_eq!(pair.admit(0, &write("s", "b").in_reply(1, "another"), "t").await, Admission::InDoubt);
    pair.verified(None).await;
}

#[tokio::test]
async fn a_checkpoint_falls_due_in_the_store() {
    let pair = Pair::start().await;
    pair.run(0, read("s", "a")).await;
    let (store, then) = (&pair.replicas[1].store, Timestamp::now() + CHECKPOINT_AFTER);
    pair.replicas[1].sweep(then, false).await.unwrap();
    let lines = store.org(&pair.context.org).lines(None, 0, 100).await.unwrap();
    assert_eq!(count(lines.last().unwrap(), "checkpoint"), 1);
    assert!(!store.checkpoints_due(then).await.unwrap().contains(&pair.context.org));
}

#[tokio::test]
async fn receipts_give_nothing_to_guess_from_and_outlive_erasure() {
    let (pair, calls) = (Pair::start().await, [write("s", "a"), write("s", "b")]);
    join_all(calls.clone().map(|call| pair.run(0, call))).await;
    let export = pair.export(None).await;
    assert!(!export.contains("secret") && !export.contains(&calls[0].fingerprint().to_string()));
    let lines: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for name in ["arguments_digest", "result_digest"] {
        let digests: Vec<_> = lines.iter().filter_map(|line| line["payload"].get(name)).collect();
        assert!(digests.len() == 2 && digests[0] != digests[1], "equal content has equal digests");
    }
    let erase = sql!("UPDATE calls SET content = NULL, arguments = NULL WHERE org = $1", &pair.context.org);
    pair.replicas[0].store.0.execute(erase).await.unwrap();
    assert_eq!(pair.effects(None, None).await.items[0].arguments, Value::Null);
    let again = pair.send(0, Job::Admit(calls[0].admit("again"))).await;
    assert!(matches!(again, Answer::Admission(Admission::Refused { .. })), "{again:?}");
    pair.verified(None).await;
}

#[tokio::test]
async fn a_note_is_chained_once_where_it_belongs() {
    let pair = Pair::start().await;
    let note = |session: Option<&str>| {
        let session_id: Option<SessionId> = session.map(|id| id.parse().unwrap());
        Job::Note(RecordNote { key: "k\0".into(), session_id, topic: "cut".into(), facts: BTreeMap::new() })
    };
    join_all((0..6).map(|replica| pair.send(replica, note([None, Some("system")][replica / 3])))).await;
    assert_eq!(count(&pair.export(None).await, "note"), 2);
    assert_eq!(pair.verified(Some("system")).await.receipts, 1);
    assert_eq!(pair.verified(None).await.chains, 2);
}

#[tokio::test]
async fn a_session_is_checked_against_the_checkpoints_that_name_it() {
    let pair = Pair::start().await;
    pair.run(0, read("old", "a")).await;
    let stale = pair.export(Some("old")).await;
    pair.run(0, read("old", "b")).await;
    let mut pins = Pins::default();
    pins.add(pair.export(None).await.as_bytes(), &pair.trust()).unwrap();
    pair.run(0, read("new", "a")).await;
    let cause = |export: String| verify(export.as_bytes(), &pair.trust(), &pins).err().map(|fault| fault.cause);
    assert_eq!(cause(pair.export(Some("old")).await), None);
    assert_eq!(cause(stale), Some(Cause::Invalid));
    assert_eq!(cause(pair.export(Some("new")).await), Some(Cause::Unusable));
}

#[tokio::test]
async fn another_organisation_sees_and_spends_nothing() {
    let (pair, call) = (Pair::start().await, write("s", "a"));
    pair.admit(0, &call, "t").await;
    let (receipts, other) = (&pair.replicas[0], Context::new(OrgId::generate(), ActorId::owner()));
    let (admitted, own, ended) = tokio::join!(
        receipts.submit(other.clone(), Job::Admit(call.admit("t"))),
        pair.send(0, Job::Renew(call.renewal(1))),
        receipts.submit(other.clone(), Job::Outcome(call.outcome(1))),
    );
    assert!(matches!((admitted, own), (Ok(Answer::Admission(Admission::Refused { .. })), Answer::Held(true))));
    assert_eq!(ended.unwrap_err().code, Code::NotFound);
    assert_eq!(receipts.store.org(&other.org).effect(&call.call.id).await.unwrap_err().code, Code::NotFound);
    let session =
        ExportReceipts { session_id: Some(call.call.session_id), cursor: None, selection: Default::default() };
    assert_eq!(receipts.export(&other, &session).await.unwrap_err().code, Code::NotFound);
    let export = receipts.export(&other, &ExportReceipts::default()).await.unwrap().lines;
    assert_eq!(verify(export.as_bytes(), &pair.trust(), &Pins::default()).unwrap().chains, 1);
}
