//! `compose.yaml`, as Compose reads it and as plain processes.

use std::{collections::BTreeSet, fs, path::Path};

use chancery_tests::{
    Export, Signal,
    compose::{Compose, Service},
    eventually, project,
};
use schemas::ServiceName;

fn files_in(folder: &Path) -> BTreeSet<String> {
    let inside = |entry: fs::DirEntry| match entry.path() {
        path if path.is_dir() => files_in(&path),
        _ => [entry.file_name().to_string_lossy().into_owned()].into(),
    };
    fs::read_dir(folder).unwrap().flatten().flat_map(inside).collect()
}

#[tokio::test]
#[ignore = "make test-full"]
async fn the_file_has_every_service_with_a_health_check_and_no_password() {
    let services = Service::all().await;
    for service in ServiceName::ALL {
        assert!(services.keys().any(|name| name.starts_with(&service.to_string())), "{service} is missing");
    }
    let dockerfile = fs::read_to_string(project().join("Dockerfile")).unwrap();
    for (name, service) in &services {
        assert_eq!(service.restart.is_some(), service.healthcheck.is_some(), "{name}");
        let mut set = service.environment.iter().filter(|(_, value)| value.is_some());
        assert!(!set.any(|(variable, _)| ["PASSWORD", "KEY", "TOKEN"].iter().any(|end| variable.ends_with(end))));
        // A volume on a folder that the image lacks would belong to root.
        let volumes = service.volumes.iter().filter(|mount| !mount.source.starts_with('/'));
        for mount in volumes.filter(|_| service.image.starts_with("chancery")) {
            let folder = mount.target.trim_start_matches("/shares/");
            assert!(dockerfile.split([' ', ';']).any(|word| word == folder), "the image lacks {}", mount.target);
        }
    }
}

#[tokio::test]
#[ignore = "make test-full"]
async fn its_commands_bring_up_a_cluster_that_keeps_its_work_and_its_keys() {
    let mut compose = Compose::new().await;
    compose.up().await;
    let status = compose.run("cli", &["status", "--json"]).await.json();
    assert!(status.as_array().unwrap().iter().any(|row| row["service"] == "session"), "{status}");
    fs::write(compose.volume("files").join("note.txt"), "on the volume").unwrap();
    assert!(compose.run("cli", &["run", "Read note.txt"]).await.ok().contains("on the volume"));
    for service in ServiceName::ALL {
        let share = files_in(&compose.volume(&format!("{service}-secrets")));
        assert_eq!(share, ["ca.pem".into(), format!("{service}.json")].into());
    }
    let witnesses = files_in(&compose.volume("session-run").join("in-hand"));
    assert_eq!(witnesses.len(), compose.replicas("session").len(), "a replica cannot note what it dies of");
    let keys = compose.run("cli", &["receipts", "keys"]).await.ok();

    compose.replicas("session")[0].signal(Signal::SIGSTOP);
    eventually("a failed health check", async || (!compose.is_healthy("session", 1).await).then_some(())).await;

    compose.kill().await;
    compose.up().await;
    assert!(compose.run("cli", &["run", "Search for volume"]).await.ok().contains("note.txt"));
    let receipts = compose.run("cli", &["receipts", "export"]).await.ok();
    assert!(receipts.contains("fs_read") && receipts.contains("fs_grep"));
    Export { receipts, keys }.verify().await.ok();
}
