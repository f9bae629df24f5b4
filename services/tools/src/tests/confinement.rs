use proptest::{collection::vec, sample::select};
use regex::Regex;
use serde_json::json;

use super::*;
use crate::instructions;

const KEYED: &str = "[models.default]\nprovider = 'demo'\napi_key_file = 'key'\n";

impl Bench {
    async fn refuses_all_use(&self, path: &str, cause: &str) {
        self.refuses("fs_read", json!({"path": path}), cause).await;
        self.refuses("fs_write", json!({"path": path, "content": "x"}), cause).await;
        self.refuses("fs_edit", json!({"path": path, "old": "secret", "new": "x"}), cause).await;
        self.fails("fs_grep", json!({"path": path, "pattern": "."}), cause).await;
    }

    fn is_raised(&self, path: &str) -> bool {
        let raises = |tool| {
            let escalations = &self.toolbox.find(tool).unwrap().spec.escalations;
            escalations.iter().any(|escalation| Regex::new(&escalation.pattern).unwrap().is_match(path))
        };
        assert_eq!(raises("fs_write"), raises("fs_edit"));
        raises("fs_write")
    }
}

#[tokio::test]
async fn nothing_outside_the_roots_is_reached() {
    let bench = Bench::configured("[tools]\nroots = ['work', 'more']");
    bench.put("../work-2/a", "secret");
    bench.link("out", "../work-2");
    bench.link("dangling", bench.home.path().join("new"));
    let absolute = bench.home.path().join("work-2/a");
    for path in ["../work-2/a", "none/../../work-2/a", "out/a", "dangling", "~/a", absolute.to_str().unwrap()] {
        bench.refuses_all_use(path, "outside the folders").await;
    }
    bench.refuses("fs_list", json!({"path": ".."}), "outside the folders").await;
    bench.refuses("fs_glob", json!({"pattern": "out/*"}), "outside the folders").await;
    assert_eq!(bench.ok("fs_grep", json!({"pattern": "secret"})).await, "[No line matches.]");
    assert!(bench.ok("fs_glob", json!({"pattern": "*/../../*/*"})).await.starts_with("[No file"));

    bench.ok("fs_write", json!({"path": "../more/b", "content": "second root"})).await;
    assert_eq!(bench.get("../more/b"), "second root");
    assert!(bench.ok("fs_list", json!({})).await.ends_with("/more\"].]"));
}

#[tokio::test]
async fn private_files_are_refused_by_every_name() {
    let bench = Bench::configured(&format!("{KEYED}[tools]\nroots = ['.']"));
    bench.refuses("fs_write", json!({"path": "key", "content": "planted"}), "private").await;
    for path in ["key", "data/stores/llm.sqlite"] {
        bench.put(path, "secret");
    }
    bench.link("soft-key", "key");
    bench.link("soft-stores", bench.path("data/stores"));
    fs::hard_link(bench.path("key"), bench.path("SOUL.md")).unwrap();
    fs::hard_link(bench.path("data/stores/llm.sqlite"), bench.path("AGENTS.md")).unwrap();
    fs::hard_link(bench.path("chancery.toml"), bench.path("hard-config")).unwrap();
    let stores = ["data/stores/llm.sqlite", "data/new/file", "soft-stores/llm.sqlite", "AGENTS.md"];
    for path in ["key", "soft-key", "SOUL.md", "chancery.toml", "hard-config"].iter().chain(&stores) {
        bench.refuses_all_use(path, "private").await;
    }
    bench.fails("fs_list", json!({"path": "soft-stores"}), "private").await;
    bench.fails("fs_glob", json!({"pattern": "data/**"}), "private").await;
    assert_eq!(bench.ok("fs_glob", json!({"pattern": "**"})).await, "soft-key\nsoft-stores\n");
    assert_eq!(bench.ok("fs_grep", json!({"pattern": "."})).await, "[No line matches.]");
    for persona_file in [None, Some(bench.path("soft-key"))] {
        let loaded = instructions::load(&bench.files, persona_file.as_deref()).await.unwrap();
        for file in [loaded.persona, loaded.project] {
            assert!(file.unwrap().text.ends_with("it is private to Chancery, and no tool may use it]"));
        }
    }
    assert_eq!([bench.get("key"), bench.get("data/stores/llm.sqlite")], ["secret", "secret"]);
    assert!(!bench.path("data/new").exists());
}

#[tokio::test]
async fn the_mark_of_the_volume_can_be_neither_planted_nor_seen() {
    let (bench, mark) = (Bench::new(), crate::volume::MARK_FILE);
    bench.refuses("fs_write", json!({"path": mark, "content": "planted"}), "private").await;
    bench.put(mark, "secret");
    bench.refuses_all_use(mark, "private").await;
    assert!(!bench.ok("fs_list", json!({})).await.contains(mark));
}

#[tokio::test]
async fn the_default_root_is_open_and_its_neighbours_are_not() {
    let bench = Bench::new();
    bench.put("../endpoint.json", "secret");
    fs::hard_link(bench.path("../endpoint.json"), bench.path("hard")).unwrap();
    bench.refuses_all_use("../endpoint.json", "outside the folders").await;
    bench.refuses_all_use("hard", "private").await;
    bench.put("mine", "harmless");
    fs::hard_link(bench.path("mine"), bench.path("also-mine")).unwrap();
    assert_eq!(bench.ok("fs_read", json!({"path": "also-mine"})).await, "harmless");
}

#[test]
fn a_root_among_the_stores_is_refused_at_start() {
    let (data, mut config) = (tempfile::tempdir().unwrap(), Config::default());
    config.tools.roots = vec![data.path().join("stores")];
    let error = Files::open(&config, data.path()).err().unwrap();
    assert!(format!("{error:#}").contains("it is inside the data directory"), "{error:#}");
}

#[test]
fn a_root_that_is_a_file_is_refused_at_start() {
    let (data, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut config = Config::default();
    config.tools.roots = vec![file.path().into()];
    let error = Files::open(&config, data.path()).err().unwrap();
    assert!(format!("{error:#}").contains("it is not a folder"), "{error:#}");
}

#[tokio::test]
async fn a_link_does_not_hide_a_sensitive_write() {
    let bench = Bench::configured("[agent]\npersona_file = 'data/files/voice.txt'");
    for path in ["SOUL.md", "./soul.MD", "a/../AGENTS.md", "sub/.GIT/hooks/x", ".git", "SOUL.md/.", "voice.txt"] {
        assert!(bench.is_raised(path), "{path}");
    }
    for path in ["notes.md", ".gitignore", ".github/ci.yml", "MY-SOUL.md", "SOUL.md.txt"] {
        assert!(!bench.is_raised(path), "{path}");
    }
    bench.link("notes", "SOUL.md");
    bench.link("AGENTS.md", "rules.md");
    bench.link("hooks", "sub/.git/hooks");
    for (path, remedy) in [("notes", "/SOUL.md\""), ("rules.md", "/AGENTS.md\""), ("hooks/x", "/sub/.git/hooks/x\"")] {
        bench.refuses("fs_write", json!({"path": path, "content": "x"}), remedy).await;
        bench.refuses("fs_edit", json!({"path": path, "old": "x", "new": "y"}), remedy).await;
    }
    bench.ok("fs_write", json!({"path": "AGENTS.md", "content": "asked for"})).await;
    assert_eq!(bench.get("rules.md"), "asked for");
}

#[test]
fn no_spelling_changes_a_guarded_file_unraised() {
    let names = vec!["..", ".", "", "sub", "none", "up", "here", "soul", "git", "files", "SOUL.md", "config", "key"];
    for_all(300, vec(select(names), 1..5), async |names| {
        let (bench, path) = (Bench::new(), format!("./{}", names.join("/")));
        let guarded = ["SOUL.md", ".git/config", "../key"];
        guarded.iter().chain(&["sub/a"]).for_each(|file| bench.put(file, "as it was"));
        for (name, target) in [("up", ".."), ("here", "."), ("soul", "SOUL.md"), ("git", ".git"), ("sub/up", "..")] {
            bench.link(name, target);
        }
        let beside_the_root = || fs::read_dir(bench.path("..")).unwrap().count();
        let before = beside_the_root();
        bench.output(&Scripted::default(), "fs_write", json!({"path": path, "content": "changed"})).await;
        for file in guarded.iter().filter(|file| file.starts_with("..") || !bench.is_raised(&path)) {
            assert_eq!(bench.get(file), "as it was", "{path}");
        }
        assert_eq!(beside_the_root(), before, "{path}");
    });
}
