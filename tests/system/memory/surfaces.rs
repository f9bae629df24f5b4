//! The command line and the dashboard.

use std::fs;

use chancery_tests::call;

use super::*;

const MARKUP: &str = "<img src=x onerror=window.ran=1>";

#[tokio::test]
async fn the_command_line_adds_searches_and_forgets() {
    let chancery = lexical()
        .file("docs/guide.md", "# Leave\n\nTwenty days\x1b[2J")
        .file("docs/scan.pdf", sample("scan.pdf"))
        .start()
        .await;
    let says = async |command: &str, words: &str| {
        let printed = chancery.cli(&Vec::from_iter(command.split(' '))).await.ok();
        assert!(printed.contains(words) && !printed.contains('\x1b'), "{command}: {printed}");
        printed
    };
    let added = chancery.cli(&["knowledge", "add", "work/docs", "--access", "organisation"]).await;
    assert_eq!((added.code, &*added.stdout), (Some(1), "documents: 1 read, 0 unchanged, 1 failed\n"));
    assert!(
        ["docs/guide.md: 1 passage", "scan.pdf: the PDF holds no text", "fetch-embedder"]
            .iter()
            .all(|it| added.stderr.contains(it)),
        "{added:?}"
    );
    says("knowledge documents documents --status failed", "may be a scan").await;
    fs::remove_file(chancery.root().join("docs/scan.pdf")).unwrap();
    says("knowledge add work/docs", "0 read, 1 unchanged").await;
    says("knowledge search days", "docs/guide.md, Leave").await;
    says("knowledge", "organisation").await;

    add(&chancery, "documents", "docs/another's.txt", "Not from this folder").await;
    let _watching = chancery
        .command(&["knowledge", "add", "work/docs", "--watch"])
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let lists = async |names: &[&str]| {
        let probe = async || {
            chancery
                .items::<Document>("/v1/collections/documents/documents")
                .await
                .iter()
                .map(|it| &it.name)
                .eq(names)
                .then_some(())
        };
        eventually(&format!("{names:?}"), probe).await;
    };
    fs::write(chancery.root().join("docs/new.txt"), "New").unwrap();
    lists(&["docs/another's.txt", "docs/guide.md", "docs/new.txt", "docs/scan.pdf"]).await;
    fs::remove_file(chancery.root().join("docs/new.txt")).unwrap();
    lists(&["docs/another's.txt", "docs/guide.md", "docs/scan.pdf"]).await;

    let id = says("memory add Likes tea --kind Profile", "mem_").await;
    says(&format!("memory edit {} Likes coffee", id.trim()), "by the person for owner").await;
    says("graph link Ada likes coffee", "Ada —likes→ coffee").await;
    says("graph node ada --kind person", "Ada is a person").await;
    says("memory search coffee", "Ada —likes→ coffee").await;
    says("memory export", "\"Likes coffee\"").await;
    says("memory learning off", "off").await;
    chancery.ask("Pelicans").await;
    settled(&chancery).await;
    says("sessions search pelican", "Pelicans").await;
    says("memory forget --all", "Forgot 1 memory").await;
    assert_eq!(chancery.cli(&["graph", "--json"]).await.json(), json!([]));
}

#[tokio::test]
#[ignore = "make test-full"]
async fn a_citation_leads_to_its_passage_and_every_page_fits_a_phone() {
    let script = |request: &ModelRequest| match request.tool_results().len() {
        0 => call("knowledge_search", json!({"query": "receipts"})),
        _ => say("Within thirty days [handbook.pdf, page 2], not [other.pdf]."),
    };
    let chancery = lexical().script(script).start().await;
    let browser = chancery.browser().await;
    browser.open("/knowledge").await;
    browser.type_in("[name=name]", "Staff docs").await;
    browser.click("main button.primary").await;
    browser.type_in("#upload", project().join("tests/fixtures/documents/handbook.pdf").to_str().unwrap()).await;
    browser.shows("#documents", "ready").await;
    browser.click("[value=organisation]").await;
    browser.click("form[action=knowledge] button").await;
    browser.shows(".badge", "Organisation").await;

    let task = chancery.ask(&format!("When are receipts due? {MARKUP}")).await;
    browser.open(&format!("/chat/{}", task.session_id)).await;
    browser.shows(".chat-citations", "handbook.pdf, page 2").await;
    assert_eq!(browser.texts(".chat-text a").await, ["handbook.pdf, page 2"]);
    browser.click(".chat-text a").await;
    browser.shows(".memory-passage", "Send receipts within thirty days").await;

    browser.open("/memories").await;
    browser.type_in("[name=text]", MARKUP).await;
    browser.click("main button.primary").await;
    let [memory] = memories(&chancery, "active").await;
    chancery.submit_form("/graph", &[("from", MARKUP), ("relation", MARKUP), ("to", "Apollo")]).await;
    let document = add(&chancery, "staff-docs", "<b>.md", format!("# `{MARKUP}`\n\n{MARKUP}")).await;
    settled(&chancery).await;
    browser.resize(390, 800).await;
    let pages = [
        "/memories",
        "/memories?q=onerror",
        "/graph",
        "/graph?q=apollo",
        "/knowledge?q=onerror",
        "/conversation-search?q=onerror",
    ];
    let more =
        [format!("/documents/{}", document.id), "/collections/staff-docs".into(), format!("/memories/{}", memory.id)];
    for path in pages.into_iter().chain(more.iter().map(String::as_str)) {
        browser.open(path).await;
        browser.shows("main", if path.starts_with("/collections") { "<b>.md" } else { MARKUP }).await;
        let state = "[document.documentElement.scrollWidth > innerWidth, 'ran' in window]";
        assert_eq!(browser.evaluate(state).await, json!([false, false]), "{path}");
        assert!(!path.starts_with("/graph") || browser.texts("svg circle").await.len() == 2);
    }
    browser.click("button[value=archived]").await;
    memories::<1>(&chancery, "archived").await;
    assert_eq!(browser.complaints().await, [""; 0]);

    let long = "é".repeat(1001);
    let refused = chancery.submit_form("/memories", &[("text", &long), ("kind", "fact")]).await;
    assert!(refused.status == 413 && refused.text.contains(&long));
    assert_eq!(chancery.submit_form("/memory-learning", &[("learning", "false")]).await.status, 303);
    assert!(chancery.page("/memories").await.text.contains("Learning is off"));
}
