//! Ordinary work with `shell`, `run_python` and `run_lua`. What the sandbox stops is in `sandbox/`.

use std::{fs, io::Write as _, net::TcpListener, os::unix::fs::PermissionsExt as _, process::Command};

use chancery_tests::{Builder, Installation, binary, call_then_report, run};
use reqwest::Method;
use schemas::{artifact::TaskArtifact, call::Tier, task::Task};
use serde_json::{Value, json};

const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
const SALES: &str = "month,units\nJan,3\nFeb,5\nMar,4\n";
/// With the standard library alone.
const WRITE_PNG: &str = r#"
import csv, struct, zlib
units = [int(row["units"]) for row in csv.DictReader(open("data/sales.csv"))]
rows = b"".join(b"\0" + bytes(255 * (x < width) for x in range(5)) for width in units)
def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
head = chunk(b"IHDR", struct.pack(">IIBBBBB", 5, len(units), 8, 0, 0, 0, 0))
open("chart.png", "wb").write(b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))
print("total", sum(units))
"#;
const USE_THE_LIBRARIES: &str = r#"
import bs4, docx, openpyxl, pandas, pdfplumber, pptx, pypdf, scipy.stats, seaborn, tabulate, xlrd, xlsxwriter, yaml
from reportlab.pdfgen.canvas import Canvas
pandas.read_csv("sales.csv").to_excel("sales.xlsx")
page = Canvas("report.pdf")
page.drawString(72, 720, f"Sold {pandas.read_excel('sales.xlsx').units.sum()}")
page.save()
letter = docx.Document()
letter.add_paragraph(pdfplumber.open("report.pdf").pages[0].extract_text())
letter.save("letter.docx")
pptx.Presentation().save("slides.pptx")
print(docx.Document("letter.docx").paragraphs[0].text)
"#;

/// With an environment of its own, so that one in the developer's cache changes nothing.
fn builder(more_settings: &str) -> Builder {
    let settings = format!("[sandbox]\nenvironment = 'equipment'\n{more_settings}");
    Installation::builder().allow("shell").allow("run_python").toml(&settings)
}

async fn start_call(chancery: &Installation, tool: &'static str, arguments: Value) -> Task {
    chancery.model.set_script(call_then_report([(tool, arguments)]));
    chancery.ask("Go on").await
}

/// What the model read.
async fn result(chancery: &Installation, tool: &'static str, arguments: Value) -> String {
    chancery.output(&start_call(chancery, tool, arguments).await).await
}

async fn shell(chancery: &Installation, command: &str) -> String {
    result(chancery, "shell", json!({"command": command})).await
}

/// Names and contents, by name.
async fn artifacts(chancery: &Installation, task: &Task) -> Vec<(String, Vec<u8>)> {
    let mut found = Vec::new();
    for TaskArtifact { artifact, .. } in chancery.items(&format!("/v1/artifacts?task_id={}", task.id)).await {
        let request = chancery.request(Method::GET, &format!("/v1/artifacts/{}/content", artifact.id));
        let response = request.send().await.and_then(|sent| sent.error_for_status());
        found.push((artifact.name, response.expect("a download").bytes().await.expect("a whole body").into()));
    }
    found.sort();
    found
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

#[tokio::test]
async fn the_shell_does_ordinary_work() {
    let program = "#include <stdio.h>\nint main(void) { printf(\"answer %d\\n\", 6 * 7); }\n";
    let chancery = builder("").file("words", "pear\nfig\npear\n").file("answer.c", program).start().await;
    let root = chancery.root().canonicalize().unwrap();
    let git = "git init -q && git add words && git -c user.name=A -c user.email=a@b commit -qm First && git status -s";
    for (command, expected) in [
        ("sort words | uniq -c | sort -rn | awk '{print $2 $1}' | tee counts", &["<untrusted", "pear2\nfig1\n"][..]),
        (git, &["?? answer.c\n?? counts\n"]),
        ("cc -o answer answer.c && ./answer", &["answer 42\n"]),
        ("diff <(echo a) <(echo a) && [[ é == ? ]] && pwd", &[root.to_str().unwrap()]),
        ("yes | head -1 > /dev/null; cat", &["[exit code 0]"]),
        ("echo out; echo err > /dev/stderr; exit 3", &["[exit code 3]\nout\n[stderr]\nerr\n"]),
        (r"printf 'a\377\0b'", &["a\u{fffd}"]),
        ("sleep 1000 & echo left", &["left\n"]),
        ("seq 100000; echo failed >&2", &["\n1\n2\n", "read_artifact", "100000\n[stderr]\nfailed"]),
        ("no-such-program", &["[exit code 127]", "chancery sandbox build"]),
    ] {
        assert_has(&shell(&chancery, command).await, expected);
    }
    assert_eq!(chancery.read("counts"), "pear2\nfig1\n");
    assert_has(&chancery.verified_export().await.receipts, &["landlock", "seccomp"]);
}

#[tokio::test]
async fn always_does_not_cover_a_destructive_command() {
    let chancery = Installation::builder().file("build/keep", "").start().await;
    let task = start_call(&chancery, "shell", json!({"command": "ls build"})).await;
    let [approval] = chancery.pending().await;
    assert_eq!((approval.tier, approval.summary.as_str()), (Tier::Exec, "Run: ls build"));
    chancery.decide(&approval, "always").await;
    assert_has(&chancery.output(&task).await, &["keep"]);
    assert_has(&shell(&chancery, "echo unasked").await, &["unasked"]);

    for (decision, survives) in [("deny", true), ("once", false)] {
        let task = start_call(&chancery, "shell", json!({"command": "ls && rm -rf build"})).await;
        let [approval] = chancery.pending().await;
        assert_eq!(approval.tier, Tier::Destructive);
        chancery.decide(&approval, decision).await;
        chancery.finished(&task).await;
        assert_eq!(chancery.root().join("build").exists(), survives);
    }
}

#[tokio::test]
async fn the_network_takes_the_operator_and_an_approval() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let command = format!("cat < /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(|mut peer| peer.write_all(b"greetings")));
    for (agent, expected) in [("default", "greetings"), ("another", "`sandbox.network_agents` does not list it")] {
        let chancery = builder(&format!("network_agents = [{agent:?}]")).start().await;
        assert_has(&result(&chancery, "shell", json!({"command": command, "network": false})).await, &["refused"]);
        let task = start_call(&chancery, "shell", json!({"command": command, "network": true})).await;
        let [approval] = chancery.pending().await;
        assert_eq!(approval.tier, Tier::Destructive);
        chancery.decide(&approval, "once").await;
        assert_has(&chancery.output(&task).await, &[expected]);
    }
}

#[tokio::test]
async fn python_works_on_copies_and_its_files_become_artifacts() {
    let chancery = builder("").file("data/sales.csv", SALES).file("sales.csv", "other").start().await;
    let task = start_call(&chancery, "run_python", json!({"code": WRITE_PNG, "inputs": ["data/sales.csv"]})).await;
    assert_has(&chancery.output(&task).await, &["total 12", "chart.png (image/png"]);
    let made = artifacts(&chancery, &task).await;
    assert!(matches!(&made[..], [(name, png)] if name == "chart.png" && png.starts_with(PNG_SIGNATURE)), "{made:?}");

    let again = async |code: &str, inputs: &[&str]| {
        chancery.model.set_script(call_then_report([("run_python", json!({"code": code, "inputs": inputs}))]));
        let task = chancery.ask_in(&task.session_id, "Go on").await;
        (chancery.output(&task).await, artifacts(&chancery, &task).await)
    };
    let change = "open('sales.csv', 'ab').write(open('chart.png', 'rb').read()[1:4]); raise ValueError('late')";
    let (text, made) = again(change, &["chart.png", "sales.csv"]).await;
    assert_has(&text, &["[exit code 1]", "line 1", "ValueError: late"]);
    assert_eq!(made, [("sales.csv".into(), b"otherPNG".into())]);
    assert_eq!(chancery.read("sales.csv"), "other");

    let (whole_path, config) = (chancery.root().join("data/sales.csv"), chancery.config_file());
    let (whole_path, config) = (whole_path.to_str().unwrap(), config.to_str().unwrap());
    for (code, inputs, expected) in [
        ("print(open('sales.csv').read())", &[whole_path][..], "Jan,3"),
        ("", &["sales.csv"], "a file and an artifact have that name"),
        ("", &["./sales.csv", whole_path], "two inputs"),
        ("", &["absent.csv"], "no file in the workspace and no artifact"),
        ("", &["data"], "it is a folder"),
        ("", &[config], "outside the folders"),
        ("open('data/sales.csv')", &["chart.png"], "held chart.png"),
        ("import no_such_library", &[], "chancery sandbox build"),
    ] {
        assert_has(&again(code, inputs).await.0, &[expected]);
    }
    let from_elsewhere = result(&chancery, "run_python", json!({"code": "", "inputs": ["chart.png"]})).await;
    assert_has(&from_elsewhere, &["no artifact"]);
}

#[tokio::test]
async fn lua_computes_within_its_limits() {
    let chancery = Installation::builder().start().await;
    let nothing_to_reach = "return os, io, package, require, debug, load, loadfile, dofile, string.dump";
    for (code, expected) in [
        ("2^10, 7 // 2, 0.1 + 0.2, 1e100, 1 / 0", "\n1024.0\t3\t0.30000000000000004\t1e100\tinf\n"),
        ("print('é', nil) return {b = {1, 2}, a = true}", "é\tnil\n{\"a\":true,\"b\":[1,2]}\n"),
        ("setmetatable({}, {__tostring = function() return 'mine' end})", "mine"),
        ("math.randomseed() local t = {3, 1, 2} table.sort(t) return t, math.random(1), #('x'):rep(3e6)", "3000000"),
        ("local x = 1", "printed and returned nothing"),
        (nothing_to_reach, &["nil"; 9].join("\t")),
        ("\x1bLua", "binary chunk"),
        ("local x = \n= 2", "script:2:"),
        ("local t = {} t.t = t return t", "recursive table"),
        ("local function f() return 1 + f() end f()", "script"),
        ("('x'):rep(9e6)", "memory limit of 8 MB"),
        ("while true do pcall(print, ('x'):rep(1e5)) end", "output limit"),
        (
            "print('so far') while true do pcall(string.find, ('a'):rep(99), ('a*'):rep(99) .. 'b') end",
            "work.]\nso far",
        ),
    ] {
        assert_has(&result(&chancery, "run_lua", json!({"code": code})).await, &[expected]);
    }
}

#[tokio::test]
async fn where_the_sandbox_cannot_run_the_rest_works() {
    let chancery = builder("rootfs = 'absent'").file("note", "still here").start().await;
    assert_has(&shell(&chancery, "true").await, &["chancery doctor"]);
    assert_has(&result(&chancery, "run_python", json!({"code": "pass"})).await, &["chancery doctor"]);
    assert_has(&result(&chancery, "run_lua", json!({"code": "6 * 7"})).await, &["42"]);
    assert_has(&result(&chancery, "fs_read", json!({"path": "note"})).await, &["still here"]);
}

#[tokio::test]
async fn a_build_that_fails_says_why_and_keeps_the_old_environment() {
    let chancery = builder("").start().await;
    let (old, programs) = (chancery.home().join("equipment/environment"), chancery.home().join("programs"));
    let put = |path: std::path::PathBuf, script: &str| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    let refusal = async || {
        let mut build = chancery.command(&["sandbox", "build", "--config", "chancery.toml"]);
        let output = run(build.env("PATH", &programs), b"").await;
        assert_eq!(output.code, Some(1), "{output:?}");
        output.stderr
    };
    put(old.join("bin/greet"), "echo from the old one");
    assert_has(&refusal().await, &["holds something else"]);
    for pins in ["programs.txt", "libraries.lock"] {
        fs::write(old.join(pins), "from an earlier release").unwrap();
    }
    assert_has(&refusal().await, &["micromamba is not installed"]);
    put(programs.join("micromamba"), "echo the mirror is down; exit 1");
    assert_has(&refusal().await, &["the mirror is down", "nothing was changed"]);
    assert!(!old.with_extension("partial").exists());
    assert_has(&shell(&chancery, "greet; touch $(which greet)").await, &["from the old one", "Read-only"]);

    chancery.configure("[sandbox]\nenvironment = 'work/equipment'");
    assert_has(&refusal().await, &["inside a root"]);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn the_built_environment_charts_a_csv_and_writes_documents() {
    let mut chancery = builder("").file("sales.csv", SALES).start().await;
    // With this process's variables, which may name a proxy or a mirror.
    let mut build = Command::new(binary());
    build.args(["sandbox", "build", "--config"]).arg(chancery.config_file());
    assert!(build.status().unwrap().success());
    assert!(build.env("PATH", "").status().unwrap().success(), "a second build has nothing to install");

    let programs =
        shell(&chancery, "node -p '6 * 7'; python3 -V; npm -v && pip check && fonttools ttx --version").await;
    assert_has(&programs, &["42\n", "Python 3.13", "No broken requirements"]);
    assert!(!programs.contains("exit code"), "{programs}");
    let task = start_call(&chancery, "run_python", json!({"code": USE_THE_LIBRARIES, "inputs": ["sales.csv"]})).await;
    assert_has(&chancery.output(&task).await, &["Sold 12"]);
    let names: Vec<_> = artifacts(&chancery, &task).await.into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["letter.docx", "report.pdf", "sales.xlsx", "slides.pptx"]);

    let demo = "[models.default]\nprovider = 'demo'\n[[rules]]\ntool = 'run_python'\ndecision = 'allow'";
    chancery.configure(&format!("{demo}\n[sandbox]\nenvironment = 'equipment'"));
    chancery.restart().await;
    let task = chancery.ask("Chart sales.csv").await;
    assert_has(&chancery.output(&task).await, &["Charted 3 rows", "units 12"]);
    assert!(artifacts(&chancery, &task).await[0].1.starts_with(PNG_SIGNATURE));
    for (saved, answer) in [
        (&b"Month,Sales\nJan,10,\nFeb,\"1,200\",\n"[..], "Sales 1210"),
        (b"Report;\r\n\r\nMonat;Umsatz\r\nM\xe4rz;12,5\r\nApril;1.200\r\n", "Umsatz 1212.5"),
        (b"Month;Sales\nJan;1.200\nFeb;900\n", "1.200 in Sales may have decimals or thousands"),
    ] {
        fs::write(chancery.root().join("Q1 sales.csv"), saved).unwrap();
        assert_has(&chancery.output(&chancery.ask("Chart 'Q1 sales.csv'").await).await, &[answer]);
    }
}
