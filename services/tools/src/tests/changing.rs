use std::os::unix::fs::PermissionsExt as _;

use futures::future::join_all;
use proptest::bool::ANY;
use serde_json::json;

use super::*;

fn valid(summary: &str, diff: &str) -> Preview {
    Preview::Valid { summary: summary.into(), diff: Some(diff.into()) }
}

#[tokio::test]
async fn a_write_makes_parents_and_keeps_the_mode() {
    let bench = Bench::new();
    assert_eq!(bench.ok("fs_write", json!({"path": "a/b/run", "content": "é"})).await, "Wrote 2 bytes to a/b/run.");
    fs::set_permissions(bench.path("a/b/run"), fs::Permissions::from_mode(0o750)).unwrap();
    let reader = fs::File::open(bench.path("a/b/run")).unwrap();
    bench.link("alias", "a/b/run");
    bench.ok("fs_write", json!({"path": "alias", "content": "new"})).await;
    bench.ok("fs_edit", json!({"path": "alias", "old": "ew", "new": "ow"})).await;
    assert_eq!(bench.get("a/b/run"), "now");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "é", "the old file was replaced, not rewritten");
    assert_eq!(fs::metadata(bench.path("a/b/run")).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fs::read_dir(bench.path("a/b")).unwrap().count(), 1);
    for (path, cause) in [("", "a folder"), ("a", "a folder"), ("new/", "a folder"), ("alias/x", "Not a directory")] {
        bench.refuses("fs_write", json!({"path": path, "content": ""}), cause).await;
    }
}

#[tokio::test]
async fn a_root_that_was_deleted_and_made_again_still_works() {
    let bench = Bench::new();
    fs::remove_dir(bench.path("")).unwrap();
    bench.put("a", "back");
    assert_eq!(bench.ok("fs_read", json!({"path": "a"})).await, "back");
}

#[tokio::test]
async fn a_second_attempt_clears_the_draft_of_the_first() {
    let (bench, call) = (Bench::new(), call("fs_write", json!({"path": "a", "content": "whole"})));
    bench.put(format!(".chancery-draft-{}-1", call.id), "ha");
    assert_eq!(bench.ok("fs_list", json!({})).await, "[The folder is empty.]");
    bench.execute(&Scripted::answering([Admission::Admitted { attempt: 2 }]), call).await.unwrap();
    assert_eq!((bench.get("a").as_str(), fs::read_dir(bench.path("")).unwrap().count()), ("whole", 1));
}

#[tokio::test]
async fn a_preview_shows_the_change_and_makes_none() {
    let bench = Bench::new();
    bench.put("a", "one\ntwo\n");
    bench.put("dos", "\u{feff}one\r\ntwo\r\n");
    assert_eq!(
        bench.preview("fs_write", &json!({"path": "new/x\ny", "content": "hi\n"})).await,
        valid("Create new/x\\ny with 3 bytes", "--- /dev/null\n+++ new/x\\ny\n@@ -0,0 +1 @@\n+hi\n")
    );
    assert_eq!(
        bench.preview("fs_write", &json!({"path": "./a", "content": "one\n"})).await,
        valid("Overwrite a with 4 bytes", "--- a\n+++ a\n@@ -1,2 +1 @@\n one\n-two\n")
    );
    assert_eq!(
        bench.preview("fs_edit", &json!({"path": "dos", "old": "two", "new": "2"})).await,
        valid("Edit dos in 1 place", "--- dos\n+++ dos\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
    );
    let long = bench.preview("fs_write", &json!({"path": "a", "content": "€\n".repeat(100_000)})).await;
    let Preview::Valid { diff: Some(diff), .. } = long else { panic!("{long:?}") };
    assert!(diff.len() < 33 << 10 && diff.ends_with("more bytes of this diff are not shown.]"));
    let endless = bench.preview("fs_write", &json!({"path": "a", "content": "\n".repeat(300_000)})).await;
    assert!(matches!(endless, Preview::Valid { diff: Some(diff), .. } if diff.contains("too many lines")));
    assert_eq!((bench.get("a").as_str(), bench.path("new").exists()), ("one\ntwo\n", false));
}

#[tokio::test]
async fn an_unclear_edit_changes_nothing() {
    let bench = Bench::new();
    bench.put("a", "aaa b b");
    for (old, cause) in [("", "is empty"), ("c", "not in the file"), ("b", "more than once"), ("aa", "more than once")]
    {
        bench.refuses("fs_edit", json!({"path": "a", "old": old, "new": "x"}), cause).await;
    }
    let swell = json!({"path": "a", "old": "a", "new": "x".repeat(6 << 20), "all": true});
    assert!(bench.output(&Scripted::default(), "fs_edit", swell).await.text.contains("larger than 16 MiB"));
    let all = json!({"path": "a", "old": "b", "new": "c", "all": true});
    assert_eq!(bench.ok("fs_edit", all).await, "Edited a in 2 places.");
    assert_eq!(bench.get("a"), "aaa c c");
}

#[tokio::test]
async fn an_edit_leaves_mixed_line_ends_alone() {
    let bench = Bench::new();
    bench.put("a", "1\r\n2\n3\r\r\n4\r\n5\r");
    bench.ok("fs_edit", json!({"path": "a", "old": "4\r\n", "new": "x\ny\n"})).await;
    assert_eq!(bench.get("a"), "1\r\n2\n3\r\r\nx\r\ny\r\n5\r");
}

#[test]
fn a_file_saved_on_windows_edits_as_a_clean_one() {
    let pieces = ("[a€\n]{0,8}", "[a€\n]{1,3}", "[b€\n]{0,4}b", "[a€\n]{0,8}\n", ANY, ANY);
    for_all(150, pieces, async |(before, old, new, after, has_bom, has_crlf)| {
        let bom = if has_bom { "\u{feff}" } else { "" };
        let save = |text: &str| format!("{bom}{}", text.replace('\n', if has_crlf { "\r\n" } else { "\n" }));
        let (bench, text) = (Bench::new(), format!("{before}{old}{after}"));
        bench.put("a", save(&text));
        bench.ok("fs_edit", json!({"path": "a", "old": old, "new": new, "all": true})).await;
        assert_eq!(bench.get("a"), save(&text.replace(&old, &new)));
    });
}

#[tokio::test]
async fn concurrent_edits_of_one_file_all_land() {
    let bench = Bench::new();
    let lines = |word: &str| (0..40).map(|number| format!("{word} {number}.\n")).collect::<Vec<_>>();
    bench.put("a", lines("old").concat());
    let edits = lines("old").into_iter().zip(lines("new"));
    join_all(edits.map(|(old, new)| bench.ok("fs_edit", json!({"path": "a", "old": old, "new": new})))).await;
    assert_eq!(bench.get("a"), lines("new").concat());
}
