//! Hosts that withhold a layer, other root file systems, and what `chancery doctor` says of them.

use std::{
    fs,
    os::unix::fs::{MetadataExt as _, chown},
    path::Path,
    process::Command,
};

use chancery_tests::{Installation, NOBODY, Output};
use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::Value;

use super::is_root;

async fn configured(toml: &str) -> Installation {
    let mut chancery = Installation::builder().sqlite().toml(toml).prepare().await;
    let config = chancery.config_file();
    chancery.set_env("CHANCERY_CONFIG", config.to_str().unwrap());
    chancery
}

/// Runs `chancery ARGS` as on a kernel that lacks the system call.
async fn without(call: libc::c_long, chancery: &Installation, args: &[&str]) -> Output {
    let mut command = chancery.command(args).into_std();
    let absent = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new([(call, Vec::new())].into(), SeccompAction::Allow, absent, architecture);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // A filter binds the thread that applies it, and its children.
    let filtered = std::thread::spawn(move || {
        seccompiler::apply_filter(&filter).unwrap();
        command.output().unwrap()
    });
    // The model that `doctor` asks runs on this thread.
    let output = tokio::task::spawn_blocking(|| filtered.join()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn finding(doctor: &Output, check: &str) -> Value {
    let findings: Vec<Value> = serde_json::from_str(&doctor.stdout).unwrap();
    findings.into_iter().find(|finding| finding["check"] == check).unwrap_or_else(|| panic!("no {check}: {doctor:#?}"))
}

fn says(finding: &Value, text: &str) -> bool {
    finding.to_string().contains(text)
}

#[tokio::test]
async fn without_landlock_nothing_runs_until_the_operator_opts_in() {
    let chancery = configured("").await;
    let on_old_kernel = |args| without(libc::SYS_landlock_create_ruleset, &chancery, args);
    let (touch, doctor) = (&["sandbox", "run", "touch", "ran"][..], &["doctor", "--json"][..]);
    assert!(says(&finding(&chancery.cli(doctor).await, "sandbox"), "landlock"));

    let refused = on_old_kernel(touch).await;
    assert!(refused.stderr.contains("`landlock` layer") && !chancery.root().join("ran").exists(), "{refused:#?}");
    let examined = on_old_kernel(doctor).await;
    let landlock = finding(&examined, "sandbox.landlock");
    assert_eq!((examined.code, &landlock["status"]), (Some(1), &"failed".into()));
    assert!(says(&landlock, "lsm=") && says(&landlock, "allow_missing"), "{landlock}");

    chancery.configure("[sandbox]\nallow_missing = ['landlock']");
    on_old_kernel(touch).await.ok();
    assert!(chancery.root().join("ran").exists());
    let examined = on_old_kernel(doctor).await;
    assert_eq!((examined.code, &finding(&examined, "sandbox.landlock")["status"]), (Some(0), &"warning".into()));
    assert!(!says(&finding(&examined, "sandbox"), "landlock"), "{examined:#?}");
}

#[tokio::test]
async fn without_user_namespaces_nothing_runs() {
    let chancery = configured("").await;
    let examined = without(libc::SYS_unshare, &chancery, &["doctor", "--json"]).await;
    assert_eq!(examined.code, Some(1));
    assert!(says(&finding(&examined, "sandbox.namespaces"), "user.max_user_namespaces"), "{examined:#?}");

    chancery.configure("[sandbox]\nallow_missing = ['namespaces']");
    assert!(chancery.cli(&["doctor"]).await.stderr.contains("no command runs without `namespaces`"));
}

#[tokio::test]
async fn resource_limits_stand_in_for_a_cgroup_unless_they_would_not_bind() {
    let chancery = configured("[sandbox]\ncgroup = 'never-made'").await;
    let cgroup = finding(&chancery.cli(&["doctor", "--json"]).await, "sandbox.cgroup");
    assert_eq!(cgroup["status"], if is_root() { "failed" } else { "warning" });
    assert!(says(&cgroup, "never-made") && says(&cgroup, "Delegate=yes"), "{cgroup}");

    chancery.configure("[sandbox]\ncgroup = 'never-made'\nallow_missing = ['cgroup']");
    assert!(chancery.cli(&["doctor"]).await.ok().contains("network_namespace, rlimits, landlock"));
}

#[tokio::test]
async fn a_new_file_belongs_to_the_owner_of_the_root() {
    let chancery = configured("").await;
    if is_root() {
        chown(chancery.root(), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let script = "id -u > /dev/stdout && touch new /tmp/new";
    assert_eq!(chancery.cli(&["sandbox", "run", "sh", "-c", script]).await.ok(), "1000\n");
    let owner = |path: &Path| fs::metadata(path).map(|found| (found.uid(), found.gid())).unwrap();
    assert_eq!(owner(&chancery.root().join("new")), owner(&chancery.root()));
}

#[tokio::test]
async fn a_named_root_file_system_replaces_the_hosts() {
    let chancery = configured("[sandbox]\nrootfs = 'image'").await;
    let missing = chancery.cli(&["sandbox", "run", "true"]).await;
    assert!(missing.stderr.contains("cannot use `sandbox.rootfs`"), "{missing:#?}");

    let (image, source) = (chancery.home().join("image"), chancery.home().join("only.c"));
    fs::create_dir_all(image.join("bin")).unwrap();
    fs::create_dir(image.join("etc")).unwrap();
    fs::write(image.join("etc/own"), "").unwrap();
    let look = r#"#include <unistd.h>
        int main() { return access("/etc/own", R_OK) == 0 && access("/usr", F_OK) != 0 ? 42 : 1; }"#;
    fs::write(&source, look).unwrap();
    assert!(
        Command::new("cc").arg("-static").arg(source).arg("-o").arg(image.join("bin/only")).status().unwrap().success()
    );
    assert_eq!(chancery.cli(&["sandbox", "run", "only"]).await.code, Some(42));
    assert!(chancery.cli(&["sandbox", "run", "sh"]).await.stderr.contains("cannot run \"sh\""));
}
