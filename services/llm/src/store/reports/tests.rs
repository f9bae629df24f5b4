use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use schemas::{Context, PageRequest, day::Days};

use super::*;
use crate::store::{
    Entry, Payer, Store,
    migrations::MIGRATIONS,
    tests::{empty_store, entry},
};

fn selection(first_day: i64, last_day: i64) -> Selection {
    let [since, until] = [first_day, last_day].map(|day| Day::of(Timestamp::from_millis(day * Day::MILLIS)));
    Selection { days: Days { since, until }, model: None, agent: None, person: None }
}

/// Many end in one millisecond, and on either side of a midnight.
fn random_entry(random: &mut StdRng) -> Entry {
    let at = random.random_range(1..4) * Day::MILLIS - random.random_range(0..2);
    let mut pick = |names: &[&'static str]| *names.choose(random).unwrap();
    let context =
        Context::new(pick(&["ours", "ours", "theirs"]).parse().unwrap(), pick(&["ann", "bo"]).parse().unwrap());
    let tasks = pick(&["t1", "t1 t2", ""]).split_whitespace().map(|id| id.parse().unwrap()).collect();
    let payer = Payer { agent: pick(&["default", "other", ""]).into(), tasks, ..Payer::new(&context) };
    let mut entry = entry(payer, Timestamp::from_millis(at));
    entry.model = pick(&["large", "small"]).into();
    entry.outcome = pick(&["completed", "abandoned", "lost"]).into();
    entry.cost = random.random_bool(0.8).then(|| Money::from_nanos(random.random_range(0..1 << 40)));
    (entry.usage.estimated, entry.cache.read_tokens) = (random.random(), random.random_range(0..10));
    entry
}

fn sums<'a>(entries: &[&'a Entry], name: impl Fn(&'a Entry) -> Option<String>) -> BTreeMap<String, Tally> {
    let mut sums = BTreeMap::<_, Tally>::new();
    for (name, entry) in entries.iter().filter_map(|entry| Some((name(entry)?, entry))) {
        *sums.entry(name).or_default() += entry.tally();
    }
    sums
}

fn name_of(entry: &Entry, by: Grouping) -> String {
    match by {
        Grouping::Day => Day::of(entry.ended_at).to_string(),
        Grouping::Model => entry.model.clone(),
        Grouping::Agent => entry.payer.agent.clone(),
        Grouping::Person => entry.payer.actor.to_string(),
    }
}

async fn every_page(ledger: &Ledger<'_>, selection: Selection) -> Vec<ModelCall> {
    let mut request = ListModelCalls { selection, task_id: None, in_bulk: false, page: PageRequest::default() };
    let mut calls = Vec::new();
    loop {
        let page = ledger.calls(&request).await.unwrap();
        calls.extend(page.items);
        request.page.cursor = page.next;
        if request.page.cursor.is_none() {
            return calls;
        }
    }
}

#[tokio::test]
async fn every_report_agrees_with_the_calls_of_its_own_organisation() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(1));
    let (store, context) = (empty_store(&folder).await, Context::system("ours".parse().unwrap()));
    let entries: Vec<_> = (0..400).map(|_| random_entry(&mut random)).collect();
    for some in entries.chunks(50) {
        futures::future::try_join_all(some.iter().map(|entry| store.record(entry.clone()))).await.unwrap();
    }
    let (ledger, ours) = (store.of(&context), entries.iter().filter(|entry| entry.payer.org == context.org));

    let narrow = Selection { model: Some("large".into()), person: "bo".parse().ok(), ..selection(0, 2) };
    for wanted in
        [selection(0, 3), selection(1, 1), Selection { agent: Some("other".into()), ..selection(2, 9) }, narrow]
    {
        let is_selected = |entry: &&Entry| {
            wanted.days.millis().contains(&entry.ended_at.millis())
                && wanted.model.iter().all(|model| *model == entry.model)
                && wanted.agent.iter().all(|agent| *agent == entry.payer.agent)
                && wanted.person.iter().all(|person| *person == entry.payer.actor)
        };
        let mut selected: Vec<_> = ours.clone().filter(is_selected).collect();
        assert!(!selected.is_empty());
        let groups = ledger.groups(&wanted).await.unwrap();
        for by in Grouping::ALL {
            let read =
                groups.iter().filter(|(kind, _)| *kind == by).map(|(_, group)| (group.name.clone(), group.tally));
            assert_eq!(read.collect::<BTreeMap<_, _>>(), sums(&selected, |entry| Some(name_of(entry, by))), "{by}");
        }
        selected.sort_by_key(|entry| (entry.ended_at, &entry.message_id));
        let expected = selected.iter().rev().map(|at| (&at.message_id, at.cost, at.payer.tasks.iter().nth_back(1)));
        let listed = every_page(&ledger, wanted).await;
        assert!(listed.iter().map(|call| (&call.id, call.cost, call.parent_task_id.as_ref())).eq(expected));
    }

    let tasks: Vec<TaskId> =
        (0..=TASKS_AT_ONCE + 1).rev().map(|number| format!("t{number}").parse().unwrap()).collect();
    let read = ledger.task_tallies(&tasks).await.unwrap().into_iter().map(|(task, tally)| (task.to_string(), tally));
    let expected = sums(&ours.collect::<Vec<_>>(), |entry| entry.payer.tasks.last().map(ToString::to_string));
    assert_eq!(read.collect::<BTreeMap<_, _>>(), expected);
    assert!(ledger.task_tallies(&[]).await.unwrap().is_empty());
}

#[tokio::test]
async fn calls_from_before_the_daily_sums_are_in_them() {
    let folder = tempfile::tempdir().unwrap();
    let database = kit::sql::Database::sqlite(&folder.path().join("llm.db")).await.unwrap();
    database.migrate(&MIGRATIONS[..1]).await.unwrap();
    let earlier = sql!(
        "INSERT INTO model_calls VALUES
             ('ours', 'a', 'ann', 's', 't', 'turn', 'm', 'completed', 10, 5, 0, 0, 0),
             ('ours', 'b', 'ann', 's', 't', 'turn', 'm', 'completed', 10, 5, 0, 0, 86399999),
             ('ours', 'c', 'ann', 's', 't', 'turn', 'm', 'completed', 10, 5, 0, 0, 86400000)"
    );
    database.execute(earlier).await.unwrap();
    database.migrate(MIGRATIONS).await.unwrap();

    let (store, context) = (Store::on(database), Context::system("ours".parse().unwrap()));
    let groups = store.of(&context).groups(&selection(0, 1)).await.unwrap();
    let read: Vec<_> = groups.iter().map(|(_, group)| (group.name.as_str(), group.tally.unpriced_calls)).collect();
    assert_eq!(read, [("1970-01-01", 2), ("1970-01-02", 1), ("m", 3), ("default", 3), ("ann", 3)]);
    let listed = every_page(&store.of(&context), selection(1, 1)).await;
    assert!(matches!(listed[..], [ModelCall { cost: None, provider: None, .. }]), "{listed:?}");
}

#[tokio::test]
async fn calls_are_found_by_index_and_in_its_order() {
    let (folder, context) = (tempfile::tempdir().unwrap(), Context::system(Default::default()));
    let store = empty_store(&folder).await;
    for (task_id, index) in [(None, "model_calls_by_end"), (Some(TaskId::generate()), "model_calls_by_task")] {
        let request =
            ListModelCalls { selection: selection(0, 30), task_id, in_bulk: false, page: PageRequest::default() };
        let query = sql!(CALLS);
        let query = store.of(&context).page_of_calls(query, &request, PAGE_SIZE).unwrap();
        let plan = store.database.plan(query).await.unwrap();
        assert!(plan.contains(index) && !plan.contains("TEMP B-TREE"), "{plan}");
    }
}
