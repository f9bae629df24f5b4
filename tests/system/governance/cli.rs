//! Governance from the command line.

use std::fs;

use super::{installation, read, rule, say_to};

#[tokio::test]
async fn a_rule_is_tried_saved_explained_and_removed_and_work_is_stopped_and_erased() {
    let chancery = installation().file("a.txt", "a").start().await;
    let says = async |arguments: &[&str], words: &str| {
        let output = chancery.cli(arguments).await;
        assert!(
            output.code == Some(0) && format!("{}{}", output.stdout, output.stderr).contains(words),
            "{arguments:?}: {output:?}"
        );
        output.stdout
    };
    let file = |name: &str, text: String| {
        let path = chancery.home().join(name);
        fs::write(&path, text).map(|()| path.to_str().unwrap().to_owned()).unwrap()
    };
    say_to(&chancery, &read("a.txt")).await;
    let reads = file(
        "reads.toml",
        format!("\u{feff}kind = 'Rules'\r\nscope = 'org'\r\n{}", rule("fs_read", "*.txt", "DENY").repeat(2)),
    );
    says(&["policy", "simulate", &reads], "1 of the latest 1 calls").await;
    says(&["policy", "save", &reads], "warning (shadowed): rule 2 of the policy reads adds nothing to rule 1").await;
    says(&["policy", "explain", "fs_read", r#"{"path": "b.txt"}"#], "policy:org/reads@1#1").await;
    let shown = file("shown.toml", says(&["policy", "show", "reads"], "decision = \"deny\"").await);
    says(&["policy", "save", &shown, "--name", "reads"], "Version 1 of reads").await;
    says(&["policy", "simulate", "--without", "reads"], "a.txt").await;
    says(&["policy", "suggest"], "No suggestions").await;
    let dlp =
        file("dlp.toml", "kind = 'dlp'\nscope = 'org'\nrules = [{ detector = 'email', action = 'redact' }]".into());
    says(&["policy", "dlp", "To a@example.org", "--draft", &dlp], "To [redacted: email]").await;

    let breaker =
        "kind = 'breaker'\nscope = 'org'\nsignal = 'denials'\nlimit = 1\nwindow_seconds = 60\ncontainment = 'notify'";
    says(&["policy", "save", &file("tripwire.toml", breaker.into())], "in force").await;
    says(&["run", "--label", "restricted", "--json", &read("a.txt")], "restricted").await;
    let incident = chancery.cli(&["incidents", "--json"]).await.json()[0]["id"].take();
    says(&["incidents", "close", incident.as_str().unwrap(), "--note", "Seen"], "1 denied within 60 s").await;
    says(&["policy", "remove", "reads"], "out of force").await;
    says(&["policy", "versions", "reads"], "(removed)").await;

    let switch =
        chancery.cli(&["kill-switches", "throw", "tool", "shell", "-r", "Review", "--json"]).await.json()["id"].take();
    says(&["kill-switches"], "the tool shell").await;
    says(&["kill-switches", "lift", switch.as_str().unwrap()], "Lifted").await;
    says(&["people", "erase", "owner"], "Add --yes").await;
    says(&["people", "erase", "owner", "--yes"], "erased: 2").await;
}
