//! Each service, struck before and after each of its durable steps. A cell is a fresh installation, one fault and one
//! task, whose effects are counted in a file. It passes only if its fail point fired.

mod story;
mod table;
mod tree;

use std::{collections::BTreeSet, fmt, fs, path::Path};

use chancery_tests::{Armed, Installation, Process, Signal, project, side_by_side, until};
use futures::future::{join, pending};
use kit::fail_point::Trigger;
use schemas::ServiceName;
use story::{Story, User};
use table::{IN_DOUBT, ROWS};

/// What happens at the fail point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fault {
    Crash,
    /// The service gets SIGSTOP, and `up` has to notice.
    Pause,
    /// nats-server gets SIGKILL, and the service goes on into the outage.
    BusCrash,
    /// `up` gets SIGKILL, which ends every process, and is started again.
    Blackout,
}

struct Cell {
    fault: Fault,
    story: Story,
    service: ServiceName,
    point: &'static str,
    pass: u32,
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?} {}@{}#{}", self.fault, self.story, self.service, self.point, self.pass)
    }
}

fn cells(fault: Fault) -> impl Iterator<Item = Cell> {
    let all = ROWS.iter().flat_map(move |&(story, service, points, ref passes)| {
        points
            .iter()
            .flat_map(move |&point| passes.clone().map(move |pass| Cell { fault, story, service, point, pass }))
    });
    // The other two need an installation that has started.
    all.filter(move |cell| cell.story != Story::FirstStart || matches!(fault, Fault::Crash | Fault::Pause))
}

impl Cell {
    fn arm(&self, chancery: &Installation) -> Armed {
        chancery.arm_in(self.service, self.point, Trigger { skip: self.pass - 1, pause: self.fault != Fault::Crash })
    }

    async fn check(&self) {
        let mut chancery = self.story.builder().prepare().await;
        let armed_early = (self.story == Story::FirstStart).then(|| self.arm(&chancery));
        chancery.start().await;
        let mut user = User::new(self.story, &chancery).await;
        let bus_crash = match self.fault {
            Fault::BusCrash => Some((chancery.process(self.service.into()).await, chancery.process("nats").await)),
            _ => None,
        };
        let lock = (self.story == Story::Slow).then(|| chancery.lock_tally());
        let armed = armed_early.unwrap_or_else(|| self.arm(&chancery));
        let strike = async {
            armed.fired().await;
            if let Some((service, nats)) = bus_crash {
                crash_under(service, nats).await;
            }
            drop(lock);
        };
        let task = if self.fault == Fault::Blackout {
            tokio::select! {
                () = strike => {}
                _ = join(user.play(&chancery), pending::<()>()) => {}
            }
            chancery.stop_with(Signal::SIGKILL).await;
            chancery.start().await;
            user.play(&chancery).await
        } else {
            join(user.play(&chancery), strike).await.0
        };

        let reviews = user.audit(&chancery, &task).await;
        let needed = usize::from(IN_DOUBT.contains(&self.point) || self.story.own_crash().is_some());
        match self.fault {
            Fault::Crash | Fault::Pause => assert_eq!(reviews, needed),
            // `tools` dies too, wherever it has got to.
            Fault::Blackout => assert!(reviews >= needed),
            Fault::BusCrash => {}
        }
    }
}

async fn crash_under(service: Process, nats: Process) {
    until("the service to pause", || service.is_paused() || !service.is_alive()).await;
    nats.signal(Signal::SIGKILL);
    until("nats-server to end", || !nats.is_alive()).await;
    service.signal(Signal::SIGCONT);
}

/// The names in every source file that uses fail points. Some are chosen by a `match`, so calls alone would not do.
fn fail_points_in(folder: &Path) -> BTreeSet<String> {
    let is_name = |text: &&str| {
        let step = text.split_once('.').filter(|_| !text.contains(' ')).map(|(_, step)| step);
        step.is_some_and(|step| step.starts_with("before_") || step.starts_with("after_"))
    };
    let mut names = BTreeSet::new();
    for path in fs::read_dir(folder).expect("a folder of the project").map(|entry| entry.expect("a file").path()) {
        if path.is_dir() {
            names.extend(fail_points_in(&path));
        } else if let Some(source) = fs::read_to_string(&path).ok().filter(|source| source.contains("fail_point(")) {
            let called = source.split("fail_point(\"").skip(1).filter_map(|rest| rest.split('"').next());
            names.extend(called.chain(source.split('"').filter(is_name)).map(String::from));
        }
    }
    names
}

fn fail_points() -> BTreeSet<String> {
    let metadata = cargo_metadata::MetadataCommand::new().current_dir(project()).no_deps().exec().expect("cargo runs");
    let products =
        metadata.packages.iter().filter(|package| !package.manifest_path.starts_with(project().join("tests")));
    products.flat_map(|package| fail_points_in(package.manifest_path.with_file_name("src").as_std_path())).collect()
}

#[test]
fn every_fail_point_and_every_service_has_a_cell() {
    let struck: BTreeSet<_> = cells(Fault::Crash).map(|cell| cell.point.to_owned()).collect();
    let unmatched = Vec::from_iter(fail_points().symmetric_difference(&struck).cloned());
    assert!(unmatched.is_empty(), "only one of the source and kill_matrix/table.rs has {unmatched:?}");
    for service in ServiceName::ALL {
        assert!(ROWS.iter().any(|row| row.1 == *service), "kill_matrix/table.rs has no row for {service}");
    }
}

/// The points in `kit` are shared, so the source does not say which services pass them.
#[tokio::test]
#[ignore = "make test-full"]
async fn every_service_that_passes_a_shared_fail_point_has_a_cell_for_it() {
    const NEVER: Trigger = Trigger { skip: u32::MAX, pause: false };
    let shared = fail_points_in(&project().join("services/kit/src"));
    let mut missing = BTreeSet::new();
    for story in BTreeSet::from_iter(ROWS.iter().map(|row| row.0)) {
        let mut chancery = story.builder().prepare().await;
        let pairs = ServiceName::ALL.iter().flat_map(|&service| shared.iter().map(move |point| (service, point)));
        let lacking = pairs.filter(|&(service, point)| {
            !cells(Fault::Crash).any(|cell| cell.service == service && cell.point == point.as_str())
        });
        let watched = Vec::from_iter(lacking.map(|pair| (pair, chancery.arm_in(pair.0, pair.1, NEVER))));
        chancery.start().await;
        User::new(story, &chancery).await.play(&chancery).await;
        missing.extend(watched.iter().filter(|(_, armed)| armed.trigger() != Some(NEVER)).map(|(pair, _)| *pair));
    }
    assert!(missing.is_empty(), "kill_matrix/table.rs lacks {missing:?}");
}

#[tokio::test]
async fn a_sample_of_the_matrix() {
    const SAMPLE: [&str; 11] = [
        "Crash Delegated session@session.after_child#1",
        "Crash FirstStart identity@sql.before_commit#1",
        "Crash Allowed gateway@gateway.after_submit#1",
        "Crash Allowed llm@sql.after_commit#1",
        "Crash Allowed session@session.before_append#3",
        "Crash Cancelled session@session.after_append#4",
        "Crash Retried receipts@receipts.after_resolution#1",
        "Pause Allowed tools@tools.before_rename#1",
        "BusCrash Allowed session@session.before_result#1",
        "Blackout Allowed receipts@receipts.before_outcome#1",
        "Blackout Approved permissions@outbox.before_send#4",
    ];
    let all = [Fault::Crash, Fault::Pause, Fault::BusCrash, Fault::Blackout].into_iter().flat_map(cells);
    let sample = Vec::from_iter(all.filter(|cell| SAMPLE.contains(&cell.to_string().as_str())));
    assert_eq!(sample.len(), SAMPLE.len());
    side_by_side(sample, Cell::check).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_at_each_step() {
    side_by_side(cells(Fault::Crash), Cell::check).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_pause_at_each_step() {
    side_by_side(cells(Fault::Pause), Cell::check).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_crash_of_the_bus_at_each_step() {
    side_by_side(cells(Fault::BusCrash), Cell::check).await;
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_blackout_at_each_step() {
    side_by_side(cells(Fault::Blackout), Cell::check).await;
}
