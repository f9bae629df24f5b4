//! Real files, which LibreOffice made from `handbook.html`.

use super::*;

async fn passages(account: &Account, document: &Document) -> Vec<schemas::knowledge::Extract> {
    assert_eq!((document.status, &document.reason), (DocumentStatus::Ready, &None), "{}", document.name);
    account
        .items::<Passage>(&format!("/v1/documents/{}/passages", document.id))
        .await
        .into_iter()
        .map(|it| it.extract)
        .collect()
}

#[tokio::test]
async fn a_pdf_is_cited_by_page_and_a_word_file_by_heading_however_they_were_saved() {
    let chancery = lexical().start().await;
    let (pdf, docx) = (
        add(&chancery, "a", "handbook.pdf", sample("handbook.pdf")).await,
        add(&chancery, "a", "handbook.docx", sample("handbook.docx")).await,
    );
    for (query, page, heading) in
        [("unused days carry over", 1, "Holidays"), ("cafe hotel", 2, "Expenses"), ("事務所", 3, "Tokyo office")]
    {
        let mut found = look_up(&chancery, query).await;
        found.truncate(2);
        found.sort_by_key(|passage| passage.extract.page);
        assert_eq!(
            [0, 1].map(|at| found[at].citation().title),
            [format!("handbook.docx, {heading}"), format!("handbook.pdf, page {page}")]
        );
        assert!(found.iter().all(|passage| passage.extract.headings == ["Staff handbook", heading]), "{found:#?}");
    }
    for (like, file, name) in
        [(&pdf, "archival.pdf", "A.PDF"), (&pdf, "handbook.pdf", "download"), (&docx, "transitional.docx", "B.DOCX")]
    {
        let other = add(&chancery, "b", name, sample(file)).await;
        assert_eq!(passages(&chancery, &other).await, passages(&chancery, like).await, "{file}");
    }
    let page = add(&chancery, "b", "handbook.html", sample("handbook.html")).await;
    assert_eq!(passages(&chancery, &page).await[1], passages(&chancery, &docx).await[1]);
}

#[tokio::test]
#[ignore = "make test-full"]
async fn what_cannot_be_read_is_listed_with_its_reason_while_the_rest_go_on() {
    let (chancery, mut cut) = (lexical().start().await, sample("handbook.docx"));
    cut.truncate(2000);
    let deep = "<div>".repeat(20_000).into_bytes();
    for (name, content, reason) in [
        ("scan.pdf", sample("scan.pdf"), "may be a scan"),
        ("locked.pdf", sample("locked.pdf"), "password"),
        ("cut.docx", cut, "not a sound DOCX"),
        ("deep.html", deep, ""),
        ("latin.txt", b"caf\xe9".into(), "UTF-8"),
        ("empty.md", Vec::new(), "empty"),
    ] {
        let document = add(&chancery, "a", name, content).await;
        assert!(
            document.status == DocumentStatus::Failed && document.reason.as_ref().unwrap().contains(reason),
            "{document:?}"
        );
    }
    assert_eq!(add(&chancery, "a", "prices.csv", "Item;Price\nTea;2\n").await.passages, 1);
    assert_eq!(titles(&chancery, "tea").await, ["prices.csv, row 1"]);
    assert_eq!(chancery.items::<Document>("/v1/collections/a/documents?status=failed").await.len(), 6);
    assert!(
        send(&chancery, "a", "big.txt", vec![b'a'; 100_000_001]).await.problem(413, "too_large").contains("100 MB")
    );
    assert_eq!(rows(&chancery, "SELECT id FROM files").await, 0);
}
