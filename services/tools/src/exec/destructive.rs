//! Commands that plainly destroy something. This catches a slip, and not a disguise: the sandbox is the boundary.

use schemas::{call::Tier, tools::Escalation};

use crate::files::Files;

/// Where a command can begin: after an operator, in a substitution, or as the argument of `sh -c` or `find -exec`.
const OPENING: &str =
    r#"(?:^|[;&|(){`\n]|(?:sh|su|flock)(?:\s+[^\s;&|]+)*\s+-[a-z]*c\s|\s-(?:exec|execdir)\s)[\s'"\\]*"#;
/// What can stand between there and its name.
const LEAD_IN: &str = concat!(
    r#"(?:(?:if|then|elif|else|while|until|do|eval|!|[A-Za-z0-9_]+=(?:"[^"]*"|'[^']*'|\S)*|[0-9]*[<>]+\S+)\s[\s'"\\]*"#,
    r#"|(?:sudo|doas|env|xargs|parallel|time|timeout|nice|nohup|command|exec|busybox)\s+(?:[^\s;&|]+\s+)*)*"#,
    r#"['"\\]*(?:[^\s;&|]*/)?"#,
);
/// The space after a word, and any further words of the same command. A quoted one, such as a message, is passed whole.
const THEN: &str = r#"(?:[ \t](?:[^;&|\n'"]|\\\n|'[^']*'|"[^"]*")*)?[ \t]['"]?"#;
const END: &str = r#"(?:$|[\s;&|)<>`'"])"#;

/// What a call does, and the commands that do it. A space stands for [`THEN`].
const COMMANDS: &[(&str, &[&str])] = &[
    (
        "deletes or wipes files",
        &[
            r"rm|unlink|shred|truncate|wipefs|mkfs(?:\.[a-z0-9]+)?",
            "find -delete",
            r"dd of=\S*",
            "rsync --(?:delete[a-z-]*|remove-source-files)",
        ],
    ),
    (
        "discards work in Git",
        &[
            r"git(?:\s+-\S+(?:\s+[^\s-]\S*)?)*\s+(?:rm|restore|filter-branch|filter-repo)",
            "git reset --hard",
            "git (?:clean|checkout|switch) (?:-[a-z]*f[a-zA-Z]*|--force|--discard-changes)",
            r"git checkout (?:--|\.)",
            r"git push (?:-[a-z]*[fd][a-z]*|--force\S*|--delete|--mirror|[+:]\S+)",
            "git branch -D",
            "git (?:stash|reflog) (?:drop|clear|expire|delete)",
        ],
    ),
    ("changes who may use a whole folder", &["(?:chmod|chown|chgrp) (?:-[a-z]*R[a-z]*|--recursive)"]),
    (
        "changes a Git setting that makes Git run commands",
        &[r"git config (?i:alias\.\S+|filter\.\S+|core\.(?:hookspath|fsmonitor|sshcommand|pager|editor)) \S+"],
    ),
];

/// These are arguments to some other program, so they count anywhere.
const STATEMENTS: &str = r"(?i-u)\b(?:drop\s+(?:table|database|schema)\b|truncate\s+table\b|delete\s+from\b|rmtree\()";

pub(crate) fn escalations(files: &Files) -> Vec<Escalation> {
    let raise = |reason: &str, pattern: String| Escalation {
        argument: "command".into(),
        pattern,
        tier: Tier::Destructive,
        reason: reason.into(),
    };
    let running = |commands: &[&str]| format!("{OPENING}{LEAD_IN}(?:{})", commands.join("|").replace(' ', THEN));
    let writers =
        running(&["(?:cp|mv|ln|tee|install|touch|chmod|patch) ", r"(?:sed|perl) (?:-[a-z]*i|--in-place)\S* "]);
    let writing = |names: &str| format!(r#"(?:>[>|]?\s*['"]?|{writers})(?:[^\s;&|]*/)?(?i:{names})(?:/|{END})"#);

    let commands = COMMANDS.iter().map(|(reason, commands)| raise(reason, running(commands) + END));
    let sensitive = files.sensitive_names().map(|(names, reason)| raise(reason, writing(names)));
    commands.chain([raise("deletes data", STATEMENTS.into())]).chain(sensitive).collect()
}
