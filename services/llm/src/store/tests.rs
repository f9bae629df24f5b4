use kit::sql;
use schemas::{
    Timestamp,
    budgets::{Amount, Period, Scope, Terms},
    llm::Purpose,
    money::Money,
    task::Usage,
};

use super::*;
use crate::{prices::Cache, samples};

const HOUR: i64 = 3_600_000;

async fn empty_database(folder: &tempfile::TempDir, format: usize) -> Database {
    let database = Database::sqlite(&folder.path().join("llm.db")).await.unwrap();
    database.migrate(&MIGRATIONS[..format]).await.unwrap();
    database
}

fn context(org: &str) -> Context {
    Context::new(org.parse().unwrap(), "someone".parse().unwrap())
}

pub(crate) async fn empty_store(folder: &tempfile::TempDir) -> Store {
    Store::on(empty_database(folder, MIGRATIONS.len()).await)
}

/// A completed call of 15 tokens that cost 7.
pub(crate) fn entry(payer: Payer, at: Timestamp) -> Entry {
    Entry {
        message_id: MessageId::generate(),
        payer,
        purpose: Purpose::Turn,
        model: "m".into(),
        model_name: "default".into(),
        provider: "openai".into(),
        outcome: "completed".into(),
        usage: Usage { input_tokens: 10, output_tokens: 5, ..Usage::default() },
        cache: Cache::default(),
        cost: Some(Money::from_nanos(7)),
        started_at: at,
        ended_at: at,
    }
}

async fn record(ledger: &Ledger<'_>, message_id: &MessageId, millis: i64) {
    let payer = Payer::of_task(ledger.context, &samples::request(Vec::new(), &[]));
    let entry = Entry { message_id: message_id.clone(), ..entry(payer, Timestamp::from_millis(millis)) };
    ledger.store.record(entry).await.unwrap();
}

/// Each cell's start in minutes, its calls and its cost.
async fn summary(ledger: &Ledger<'_>, bucket_millis: i64) -> Vec<(i64, u64, u64)> {
    let cells = ledger.cells(Timestamp::default(), bucket_millis).await.unwrap();
    cells.iter().map(|cell| (cell.start.millis() / 60_000, cell.tally.calls, cell.tally.known_cost.nanos())).collect()
}

#[tokio::test]
async fn a_call_counts_once_in_its_bucket_and_for_its_organisation_alone() {
    let folder = tempfile::tempdir().unwrap();
    let store = empty_store(&folder).await;
    let contexts = ["ours", "theirs"].map(context);
    let [ours, theirs] = contexts.each_ref().map(|context| store.of(context));
    let repeated = MessageId::generate();
    tokio::join!(record(&ours, &repeated, 0), record(&ours, &repeated, 0));
    record(&ours, &repeated, 0).await;
    for (ledger, at) in [(&ours, HOUR - 1), (&ours, HOUR), (&theirs, 0)] {
        record(ledger, &MessageId::generate(), at).await;
    }

    assert_eq!(summary(&ours, 120_000).await, [(0, 1, 7), (58, 1, 7), (60, 1, 7)]);
    assert_eq!(summary(&ours, HOUR).await, [(0, 2, 14), (60, 1, 7)]);
    assert_eq!(summary(&theirs, 24 * HOUR).await, [(0, 1, 7)]);
}

#[tokio::test]
async fn calls_from_before_prices_are_counted_at_an_unknown_cost() {
    let folder = tempfile::tempdir().unwrap();
    let database = empty_database(&folder, 1).await;
    let earlier = sql!(
        "INSERT INTO model_calls VALUES
             ('ours', 'a', 'someone', 's', 't', 'turn', 'm', 'completed', 10, 5, 0, 1, 2),
             ('ours', 'b', 'someone', 's', 't', 'turn', 'm', 'model_unreachable', 0, 0, 0, 1, 2),
             ('ours', 'c', 'someone', 's', 't', 'turn', 'demo', 'completed', 3, 4, 1, 1, 2)"
    );
    database.execute(earlier).await.unwrap();
    database.migrate(MIGRATIONS).await.unwrap();

    let (store, context) = (Store::on(database), context("ours"));
    for bucket_millis in [120_000, HOUR] {
        let cells = store.of(&context).cells(Timestamp::default(), bucket_millis).await.unwrap();
        let tallies = cells.iter().map(|cell| cell.tally);
        let counts: Vec<_> = tallies.map(|t| (t.calls, t.failed_calls, t.unpriced_calls, t.input_tokens)).collect();
        assert_eq!(counts, [(1, 0, 0, 3), (2, 1, 1, 10)]);
    }
    for (scope, subject) in
        [(Scope::Org, "ours"), (Scope::Person, "someone"), (Scope::Agent, "default"), (Scope::Task, "t")]
    {
        let terms = Terms { scope, subject: None, period: Some(Period::Month), limit: Amount::Tokens(0) };
        let balance = store.of(&context).balance(&terms, subject, Timestamp::default()).await.unwrap();
        assert_eq!((balance.spent, balance.unpriced_calls), (22, 1), "{scope}");
    }
}

#[tokio::test]
async fn minutes_are_kept_for_a_day_and_hours_for_good() {
    let (folder, context) = (tempfile::tempdir().unwrap(), context("ours"));
    let store = empty_store(&folder).await;
    let ledger = store.of(&context);
    for at in [0, 2 * HOUR] {
        record(&ledger, &MessageId::generate(), at).await;
    }
    store.prune_minutes(Timestamp::from_millis(25 * HOUR)).await.unwrap();
    assert_eq!(summary(&ledger, 120_000).await, [(120, 1, 7)]);
    assert_eq!(summary(&ledger, HOUR).await, [(0, 1, 7), (120, 1, 7)]);
}
