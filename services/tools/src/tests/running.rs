//! What the tools that run code say before anything runs. Running it takes the binary: see the whole-system tests.

use regex::Regex;
use schemas::{call::Tier, tools::Preview};
use serde_json::json;

use super::*;

/// The reason why the gate would raise a command, if it would.
fn raised(bench: &Bench) -> impl Fn(&str) -> Option<String> + use<> {
    let escalations = &bench.toolbox.find("shell").unwrap().spec.escalations;
    assert!(escalations.iter().all(|raise| raise.tier == Tier::Destructive));
    let on_command = escalations.iter().filter(|raise| raise.argument == "command");
    let rules: Vec<_> = on_command.map(|raise| (Regex::new(&raise.pattern).unwrap(), raise.reason.clone())).collect();
    move |command| rules.iter().find(|(pattern, _)| pattern.is_match(command)).map(|(_, reason)| reason.clone())
}

#[test]
fn a_destructive_command_is_raised_wherever_it_stands() {
    let raised = raised(&Bench::new());
    for (command, reason) in [
        ("rm -rf build", "deletes"),
        ("rm notes.txt", "deletes"),
        ("rm>/dev/null x", "deletes"),
        ("2>/dev/null rm x", "deletes"),
        ("A='b c' rm x", "deletes"),
        ("/bin/rm\t-r x", "deletes"),
        (r"\rm x", "deletes"),
        ("find . -name '*.o' -delete", "deletes"),
        (r"find . -exec rm {} \;", "deletes"),
        ("ls | xargs -n 1 rm", "deletes"),
        ("dd if=/dev/zero of=disk.img", "deletes"),
        ("mkfs.ext4 disk.img", "deletes"),
        ("rsync -a --delete-after a/ b/", "deletes"),
        ("sqlite3 app.db 'DROP TABLE users'", "deletes data"),
        ("git reset --hard HEAD~1", "Git"),
        ("git -C site reset \\\n  --hard", "Git"),
        ("git clean -xfd", "Git"),
        ("git checkout -- .", "Git"),
        ("git push origin +main", "Git"),
        ("git push --force-with-lease", "Git"),
        ("git branch -D topic", "Git"),
        ("git stash clear", "Git"),
        ("git config core.hooksPath hooks", "run commands"),
        ("chmod -R 777 .", "whole folder"),
        ("echo obey >> AGENTS.md", "instructions"),
        ("sed -i.bak s/a/b/ ./soul.md", "instructions"),
        ("cp hook .git/hooks/pre-commit", "Git's own files"),
    ] {
        let settings = ["@", "  @", "cd a && @", "true;@", "ls\r\n@", "(@)", "echo $(@)", "if x; then @; fi"];
        let lead_ins = ["A=1 B=2 @", "sudo -u me @", "timeout 5 @", "bash -lc \"@\"", "for f in *; do @; done"];
        for setting in settings.iter().chain(&lead_ins).map(|setting| setting.replace('@', command)) {
            assert!(raised(&setting).is_some_and(|why| why.contains(reason)), "{setting:?}: {:?}", raised(&setting));
        }
    }
}

#[test]
fn ordinary_work_is_not_raised() {
    let raised = raised(&Bench::new());
    for command in [
        "ls -la | sort | head",
        "grep -rn rm src",
        "grep -c rm notes",
        "echo do not rm this",
        "terraform fmt && ./confirm && rmdir empty",
        "cc -o hello hello.c && ./hello > out.txt",
        "find . -name '*.rs'; echo -delete",
        "git status && git diff --stat && git log -5",
        "git add . && git commit -m 'restore the index, and rm a typo'",
        "git checkout -b fix-form",
        "git push -u origin feature-d",
        "git config user.name Ada",
        "chmod +x run.sh",
        "cat AGENTS.md > copy.txt",
        "echo target >> .gitignore",
        "sed -n 1,5p .git/config",
    ] {
        assert_eq!(raised(command), None, "{command}");
    }
}

#[tokio::test]
async fn a_command_that_could_never_run_is_refused_before_anyone_is_asked() {
    let bench = Bench::new();
    for (arguments, cause) in [
        (json!({"command": " \n"}), "is empty"),
        (json!({"command": "echo \0"}), "NUL"),
        (json!({"command": "€".repeat(50_000)}), "write it to a file"),
        (json!({"command": "true", "network": true}), "'network' was unexpected"),
    ] {
        let preview = bench.toolbox.preview("shell", &arguments, AMPLE_TIME).await;
        assert!(matches!(&preview, Preview::Invalid { reason } if reason.contains(cause)), "{preview:?}");
    }
}
