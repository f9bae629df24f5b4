use schemas::Code;
use serde_json::json;

use super::*;
use crate::models::Models;

fn models(retries: u8) -> Models {
    let demo = |failover: &[&str]| json!({"provider": "demo", "failover": failover, "retries": retries});
    let config = json!({"models": {"a": demo(&["b"]), "b": demo(&[])}, "routing": {"model": "a"}});
    Models::connect(&serde_json::from_value(config).unwrap(), &|_| None).unwrap()
}

/// The models that one call tries while `a` and `b` fail like this, and how it ends.
fn call(models: &Models, now: &mut Instant, kinds: [Option<Kind>; 2]) -> (String, Result<Vec<PassedOver>, Problem>) {
    let (mut failover, mut tried) = (Failover::new(models.route("a").unwrap(), *now), String::new());
    while let Some((model, pause)) = failover.next(*now) {
        *now += pause + Duration::from_millis(1);
        tried += &model.settings.name;
        let Some(kind) = kinds[usize::from(model.settings.name == "b")] else {
            return (tried, Ok(failover.answered()));
        };
        let failure = Failure::new(kind, "failed");
        failover.failed(failure.clone(), failure.outage().unwrap(), *now, 0.0);
    }
    (tried, Err(failover.problem()))
}

fn busy(seconds: u64) -> Option<Kind> {
    Some(Kind::Busy(Some(Duration::from_secs(seconds))))
}

#[test]
fn only_what_may_be_a_blip_is_retried_before_the_stand_in() {
    for (retries, kind, tried) in [
        (3, Kind::Broken, "aab"),
        (3, Kind::Unreachable, "aab"),
        (0, Kind::Broken, "ab"),
        (3, Kind::TimedOut, "ab"),
        (3, Kind::Absent, "ab"),
        (3, Kind::Busy(None), "ab"),
        (3, Kind::QuotaSpent, "ab"),
        (3, Kind::BadKey, "ab"),
    ] {
        assert_eq!(call(&models(retries), &mut Instant::now(), [Some(kind), None]).0, tried, "{kind:?}");
    }
}

#[test]
fn a_resting_model_is_passed_over_then_probed_once_and_is_the_last_resort_meanwhile() {
    let (models, now, down) = (models(3), &mut Instant::now(), Some(Kind::Broken));
    call(&models, now, [down, None]).1.unwrap();
    let passed = vec![PassedOver { model: "a".into(), cause: Outage::ServerError }];
    assert_eq!(call(&models, now, [None, None]), ("b".into(), Ok(passed)));
    *now += Duration::from_secs(30);
    assert_eq!(call(&models, now, [down, None]).0, "ab");
    assert_eq!(call(&models, now, [None, Some(Kind::QuotaSpent)]), ("ba".into(), Ok(Vec::new())));
    assert_eq!(call(&models, now, [None, None]).0, "a");
}

#[test]
fn when_all_fail_each_has_had_its_retries_and_the_shortest_pause_parks_the_task() {
    let end = |retries, kinds| {
        let (tried, end) = call(&models(retries), &mut Instant::now(), kinds);
        let problem = end.unwrap_err();
        assert_eq!(problem.detail, "no model answered: [a] failed. [b] failed");
        (tried.matches('a').count(), tried.matches('b').count(), problem.code, problem.retry_after)
    };
    assert_eq!(end(2, [Some(Kind::Broken), Some(Kind::TimedOut)]), (3, 3, Code::ModelUnreachable, None));
    assert_eq!(end(2, [Some(Kind::QuotaSpent), Some(Kind::Broken)]), (1, 3, Code::ModelQuotaSpent, None));
    assert_eq!(end(2, [Some(Kind::QuotaSpent), busy(90)]), (1, 1, Code::ModelRateLimited, Some(90)));
    assert_eq!(end(2, [busy(900), busy(90)]), (1, 1, Code::ModelRateLimited, Some(90)));
    assert_eq!(end(u8::MAX, [Some(Kind::Broken); 2]), (256, 256, Code::ModelUnreachable, None));
}
