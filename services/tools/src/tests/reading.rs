use proptest::{collection::vec, sample::select};
use regex::Regex;
use serde_json::json;

use super::*;
use crate::output::{MAX_RESULT_BYTES, PAGE_BYTES};

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let bench = Bench::new();
    for saved in ["é\ntwo\nthree\n", "\u{feff}é\r\ntwo\r\nthree\r\n", "é\r\ntwo\nthree\n"] {
        bench.put("a", saved);
        let output = bench.output(&Scripted::default(), "fs_read", json!({"path": "a"})).await;
        assert_eq!(output, ToolOutput::untrusted("é\ntwo\nthree\n"));
        let part = bench.ok("fs_read", json!({"path": "a", "offset": 2, "limit": 1})).await;
        assert_eq!(part, "two\n[More follows. To read on, call fs_read with offset=3.]");
        assert_eq!(bench.ok("fs_grep", json!({"pattern": "^(é|two)$"})).await, "a:1:é\na:2:two\n");
        bench.fails("fs_read", json!({"path": "a", "offset": 4}), "its last line is line 3").await;
        bench.fails("fs_read", json!({"path": "a", "skip_bytes": 5}), "line 1 has no more than 5 bytes").await;
    }
    bench.put("a", "");
    assert_eq!(bench.ok("fs_read", json!({"path": "a"})).await, "[The file is empty.]");
}

#[test]
fn following_the_notes_reads_a_whole_file() {
    let lengths = vec![0, 1, 50, 9000, PAGE_BYTES / 3 - 1, PAGE_BYTES / 3, PAGE_BYTES];
    let line = (select(vec!["", "a", "ab", "abc"]), select(lengths), select(vec!["\n", "\r\n", "\r", ""]));
    let note = Regex::new(r"\[Cut at 64 KiB.* offset=(\d+)(?: and skip_bytes=(\d+))?\.\]$").unwrap();
    for_all(100, vec(line, 1..6), async |lines| {
        let lines = lines.iter().map(|(lead, length, end)| format!("{lead}{}{end}", "€".repeat(*length)));
        let (bench, saved) = (Bench::new(), lines.collect::<String>() + ".");
        bench.put("a", &saved);
        let (mut read, mut arguments) = (String::new(), json!({"path": "a"}));
        loop {
            let page = bench.ok("fs_read", arguments).await;
            assert!(page.len() <= MAX_RESULT_BYTES);
            let Some(next) = note.captures(&page) else {
                read += &page;
                break;
            };
            let number = |group| next.get(group).map(|digits| digits.as_str().parse::<u64>().unwrap());
            let text = page.split_at(next.get_match().start()).0;
            read += if number(2).is_some() { text.strip_suffix('\n').unwrap() } else { text };
            arguments = json!({"path": "a", "offset": number(1), "skip_bytes": number(2)});
        }
        assert!(read == saved.replace("\r\n", "\n"));
    });
}

#[tokio::test]
async fn what_is_not_text_is_refused_with_the_cause() {
    let bench = Bench::new();
    bench.put("utf16", b"\xff\xfeh\0i\0");
    bench.put("latin1", b"fine\ncaf\xe9\n");
    nix::unistd::mkfifo(&bench.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    fs::File::create(bench.path("huge")).unwrap().set_len(1 << 40).unwrap();
    bench.link("loop", "loop");
    for (path, cause) in [
        ("utf16", "UTF-16"),
        ("latin1", "not UTF-8 text"),
        ("pipe", "not a regular file"),
        ("loop", "too many symbolic links"),
        ("missing", "No such file"),
    ] {
        bench.fails("fs_read", json!({"path": path}), cause).await;
        bench.fails("fs_grep", json!({"path": path, "pattern": "x"}), cause).await;
        bench.refuses("fs_edit", json!({"path": path, "old": "a", "new": "b"}), cause).await;
    }
    bench.fails("fs_read", json!({"path": "huge"}), "line 1 is not UTF-8 text").await;
    bench.refuses("fs_edit", json!({"path": "huge", "old": "a", "new": "b"}), "larger than 16 MiB").await;
    bench.refuses("fs_write", json!({"path": "pipe", "content": ""}), "not a regular file").await;
    bench.refuses("fs_read", json!({"path": "."}), "it is a folder").await;
    bench.fails("fs_list", json!({"path": "pipe"}), "Not a directory").await;
    let found = bench.ok("fs_grep", json!({"pattern": "fine"})).await;
    assert_eq!(found, "latin1:1:fine\n[Files or folders passed over as unreadable or not UTF-8 text: 3.]");
}

#[tokio::test]
async fn a_read_that_would_never_end_gives_up() {
    let bench = Bench { time_limit: Duration::from_millis(50), ..Bench::new() };
    fs::File::create(bench.path("huge")).unwrap().set_len(1 << 40).unwrap();
    bench.fails("fs_read", json!({"path": "huge", "offset": 2}), "timed out after 50ms: cannot read").await;
}

#[tokio::test]
async fn files_are_listed_and_found_in_order() {
    let bench = Bench::new();
    for path in ["b.md", "a.txt", "docs/c.md", "docs/old/d.md", ".git/e.md", "two\nlines"] {
        bench.put(path, "needle\n");
    }
    bench.link("docs/up", "..");
    assert_eq!(bench.ok("fs_list", json!({})).await, ".git/\na.txt\nb.md\ndocs/\ntwo\\nlines\n");
    assert_eq!(bench.ok("fs_list", json!({"path": "docs/"})).await, "docs/c.md\ndocs/old/\ndocs/up\n");
    for (pattern, found) in [
        ("*.md", "b.md\n"),
        ("**/*.md", "b.md\ndocs/c.md\ndocs/old/d.md\n"),
        ("./docs/*/*.{md,txt}", "docs/old/d.md\n"),
        (bench.path("docs/c.md").to_str().unwrap(), "docs/c.md\n"),
        (".git/*", ".git/e.md\n"),
        ("none/*", "[No file matches. `**/` looks in every folder.]"),
    ] {
        assert_eq!(bench.ok("fs_glob", json!({"pattern": pattern})).await, found, "{pattern}");
    }
    let found = bench.ok("fs_grep", json!({"pattern": "(?i)NEED", "path": "docs"})).await;
    assert_eq!(found, "docs/c.md:1:needle\ndocs/old/d.md:1:needle\n");
    bench.refuses("fs_glob", json!({"pattern": "[a"}), "unclosed character class").await;
    bench.refuses("fs_grep", json!({"pattern": "(a"}), "unclosed group").await;
}

#[tokio::test]
async fn a_search_shows_the_match_in_a_long_line_and_stops_when_full() {
    let bench = Bench::new();
    bench.put("long", format!("{0}needle{0}", "€".repeat(5000)));
    let found = bench.ok("fs_grep", json!({"pattern": "needle"})).await;
    assert!(found.len() < 500 && found.starts_with("long:1:…€") && found.contains("€needle€"), "{found}");
    bench.put("many", "needle\n".repeat(300_000));
    let found = bench.ok("fs_grep", json!({"pattern": "needle"})).await;
    assert!(found.len() <= MAX_RESULT_BYTES && found.ends_with("To read on, use a narrower pattern or path.]"));
}
