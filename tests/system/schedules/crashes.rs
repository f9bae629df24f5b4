//! Each firing makes exactly one task, whatever dies.

use std::collections::BTreeSet;

use chancery_tests::side_by_side;
use kit::fail_point::Trigger;
use rand::{RngExt as _, SeedableRng as _, rngs::StdRng};
use schemas::ServiceName;

use super::*;

async fn each_fired_once(chancery: &Installation, schedules: &[Schedule]) {
    let mut tasks = BTreeSet::new();
    for schedule in schedules {
        let [run] = ended(chancery, schedule).await;
        assert_eq!(Some(output(&run)), schedule.prompt.strip_prefix("Say "));
        tasks.insert(run.task_id.to_string());
    }
    let stored = chancery.store(ServiceName::Session).await.fetch_all(kit::sql!("SELECT id FROM tasks")).await.unwrap();
    assert_eq!(BTreeSet::from_iter(stored.iter().map(|row| row.text("id").unwrap())), tasks);
    let told =
        chancery.store(ServiceName::Scheduler).await.fetch_all(kit::sql!("SELECT id FROM notices")).await.unwrap();
    assert_eq!([tasks.len(), told.len(), chancery.model.requests().len()], [schedules.len(); 3]);
}

async fn crash_at(service: ServiceName, point: &str, skip: u32) {
    let chancery = installation().start().await;
    let armed = chancery.arm_in(service, point, Trigger { skip, pause: false });
    let schedule = add(&chancery, json!({"prompt": "Say Once", "at": soon(0)})).await;
    armed.fired().await;
    each_fired_once(&chancery, &[schedule]).await;
}

#[tokio::test]
async fn a_task_that_was_queued_but_not_confirmed_is_not_made_again() {
    crash_at(ServiceName::Session, "session.after_enqueue", 0).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_on_either_side_of_any_commit_loses_and_repeats_nothing() {
    let cases =
        (0..6).flat_map(|skip| ["sql.before_commit", "sql.after_commit"].map(|point| format!("{point} {skip}")));
    side_by_side(cases, async |case: &String| {
        let (point, skip) = case.split_once(' ').unwrap();
        crash_at(ServiceName::Scheduler, point, skip.parse().unwrap()).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn two_schedulers_under_repeated_sigkill_fire_each_of_200_one_shots_once() {
    let (cluster, mut random, mut schedules) = (installation().cluster().await, StdRng::seed_from_u64(10), Vec::new());
    let (start, end) = (soon(10_000), soon(32_000));
    for number in 0..200 {
        schedules.push(
            add(
                &cluster,
                json!({"prompt": format!("Say {number}"), "at": start + Duration::from_millis(number * 100)}),
            )
            .await,
        );
    }
    let mut kills = 0;
    while Timestamp::now() < end || kills < 20 {
        let victim = cluster.member(["scheduler-1", "scheduler-2"][random.random_range(0..2)]);
        tokio::time::sleep(Duration::from_millis(random.random_range(100..900))).await;
        victim.kill().await;
        victim.start();
        kills += 1;
    }
    each_fired_once(&cluster, &schedules).await;
}
