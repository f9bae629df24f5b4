//! What an operator runs before and beside `up`: `config check`, `doctor`, the systemd unit, completions and the manual.

use std::fs;

use chancery_tests::{Installation, eventually, run};
use serde_json::Value;
use tokio::process::Command;

#[tokio::test]
async fn a_configuration_is_checked_without_starting_anything() {
    let chancery = Installation::builder().sqlite().allow("fs_write").prepare().await;
    let (sound, check) = (fs::read_to_string(chancery.config_file()).unwrap(), ["config", "check", "chancery.toml"]);
    let said = chancery.cli(&check).await.ok();
    fs::write(chancery.config_file(), format!("\u{feff}{}", sound.replace('\n', "\r\n"))).unwrap();
    assert_eq!(chancery.cli(&check).await.ok(), said);
    for (old, new, cause) in [
        ("observe", "observ", "the nearest known key is `observe`"),
        ("model = ", "api_key_env = 'UNSET_KEY'\nmodel = ", "UNSET_KEY"),
        ("/work", "/chancery.toml", "it is not a folder"),
    ] {
        fs::write(chancery.config_file(), sound.replace(old, new)).unwrap();
        let refusal = chancery.cli(&check).await;
        assert!(refusal.code == Some(1) && refusal.stderr.contains(cause), "{refusal:?}");
    }
    fs::write(chancery.config_file(), sound.replace("/work", "/elsewhere")).unwrap();
    assert!(chancery.cli(&check).await.ok().contains("elsewhere is missing, and will be created"));
    assert!(!chancery.home().join("elsewhere").exists());
    assert!(!chancery.data().exists() && chancery.model.requests().is_empty());
}

#[tokio::test]
async fn doctor_examines_a_running_installation_and_has_a_remedy_for_each_fault() {
    let faults = "limits.min_free_disk_megabytes = 4_000_000_000\nweb.allow = ['127.0.0.1']\n\
                  [[mcp_servers]]\nname = 'notes'\ncommand = 'false'";
    let chancery = Installation::builder().sqlite().toml(faults).start().await;
    let tomorrow = std::time::SystemTime::now() + std::time::Duration::from_secs(86_400);
    fs::File::create(chancery.data().join("stores/later")).unwrap().set_modified(tomorrow).unwrap();
    let status = |findings: &[Value], check: &str| {
        findings.iter().find(|it| it["check"] == check).map(|it| it["status"].clone())
    };
    let examine = async || {
        let findings: Vec<Value> = serde_json::from_str(&chancery.cli(&["doctor", "--json"]).await.stdout).unwrap();
        (status(&findings, "mcp.notes")? == "failed").then_some(findings)
    };
    let findings = eventually("the MCP server to fail", examine).await;
    for (check, expected) in
        [("disk", "failed"), ("clock", "failed"), ("bus", "ok"), ("stores", "ok"), ("services", "ok")]
    {
        assert_eq!(status(&findings, check).unwrap(), expected, "{findings:#?}");
    }
    let faults = findings.iter().filter(|it| it["status"] != "ok" && it["check"] != "sandbox");
    faults.for_each(|fault| assert!(fault["remedy"].is_string(), "{fault}"));
}

#[tokio::test]
async fn the_unit_delegates_a_cgroup_and_names_this_installation() {
    let chancery = Installation::builder().sqlite().prepare().await;
    let install = |account| ["service", "install", "--print", "--config", "chancery.toml", "--run-as", account];
    let unit = chancery.cli(&install("nobody")).await.ok();
    let start = format!("up --no-sign-in-link --data {:?} --config {:?}\n", chancery.data(), chancery.config_file());
    assert!(["\nUser=nobody\n", "\nDelegate=yes\n", &start].iter().all(|line| unit.contains(line)), "{unit}");
    assert!(chancery.cli(&install("nobody\nUser=root")).await.stderr.contains("there is no account"));
}

#[tokio::test]
async fn bash_completes_a_command_and_each_has_a_manual_page() {
    let chancery = Installation::builder().sqlite().prepare().await;
    let script = chancery.cli(&["completions", "bash"]).await.ok();
    let attempt = "COMP_WORDS=(chancery receipts ver); COMP_CWORD=2; _chancery chancery ver receipts; echo $COMPREPLY";
    assert_eq!(run(&mut Command::new("bash"), format!("{script}\n{attempt}").as_bytes()).await.ok(), "verify\n");
    assert!(chancery.cli(&["backup", "--help"]).await.ok().contains("Examples:\n  chancery backup chancery.tar.gz"));
    assert!(chancery.cli(&["man"]).await.ok().contains(".TH chancery 1"));
    chancery.cli(&["man", "--to", "pages"]).await.ok();
    assert!(fs::read_to_string(chancery.home().join("pages/chancery-receipts-verify.1")).unwrap().contains("trust"));
}
