use std::io::{Cursor, Write};

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn cut(name: &str, bytes: impl Into<Vec<u8>>) -> Vec<Extract> {
    Extracts::of(Content::file(name, bytes.into())).unwrap().extracts
}

fn outline(extracts: &[Extract]) -> Vec<String> {
    extracts.iter().map(|extract| format!("{}: {}", extract.headings.join(" > "), extract.text)).collect()
}

fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn extracts_follow_headings_however_the_file_was_saved() {
    let clean = "# Guide\n\n## Leave\n\nTwenty días.\n\n```\n# no heading\n```\n\n## Bare\n\n# End\n\nBye.\n";
    let expected = ["Guide > Leave: Twenty días.\n\n```\n# no heading\n```", "Guide > Bare: Bare", "End: Bye."];
    let wide = [0xfeff].into_iter().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        clean.replace("# End", "End\n==="),
    ];
    for saved in texts.map(String::into_bytes).into_iter().chain([wide]) {
        assert_eq!(outline(&cut("GUIDE.MD", saved)), expected);
    }
    let page = b"<meta charset=latin1><nav>Menu</nav><h1>Guide</h1><h2>Leave</h2><p>Twenty <a href=x>d\xedas</a>.";
    assert_eq!(outline(&cut("guide.htm", page)), ["Guide > Leave: Twenty días."]);
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let text = "Item: Tea, green; Price: 1,50\nItem: Rye; Price: 2";
    for (saved, title) in [
        ("Item,Price\n\"Tea, green\",\"1,50\"\nRye,2\n", None),
        ("\u{feff}Item;Price\r\nTea, green;1,50\r\n;\r\nRye;2", None),
        ("sep=|\n\nItem | Price\nTea, green|1,50\nRye|2\n\n", None),
        ("Item\tPrice\t\nTea, green\t1,50\t\nRye\t2\t\n", None),
        ("Prices;\n;\nItem;Price\nTea, green;1,50\nRye;2\n", Some("Prices")),
    ] {
        let headings = Vec::from_iter(title.map(String::from));
        assert_eq!(
            cut("a.csv", saved),
            [Extract { text: text.into(), headings, page: None, rows: Some([1, 2]) }],
            "{saved}"
        );
    }
    assert_eq!(cut("a.csv", ",Item,Price\n0,Tea,1\n1,Rye,2")[0].text, "0; Item: Tea; Price: 1\n1; Item: Rye; Price: 2");
    assert_eq!(cut("a.csv", "Who,,What,\nA,B,C,D\n1,2,3,\x1b[32m4\x1b[0m")[0].text, "A: 1; B: 2; C: 3; D: 4");
    assert_eq!(cut("a.csv", "Name\nAda\nBo")[0].text, "Name: Ada\nName: Bo");
}

#[test]
fn a_word_file_has_its_translated_headings_and_not_its_deletions() {
    let relations = r#"<R><R Type="x/officeDocument" Target="/word/document2.xml"/></R>"#;
    let styles = r#"<styles><style styleId="berschrift1"><name val="heading 1"/></style>
        <style styleId="Own"><basedOn val="berschrift1"/></style><style styleId="Loop"><basedOn val="Loop"/></style></styles>"#;
    let body = r#"<document><body><p><pPr><pStyle val="Own"/></pPr><r><t>Ur</t></r><r><t>laub</t></r></p>
        <sdt><p><del><t>Ten</t></del><ins><t>Twenty</t></ins><tab/><t>days</t></p></sdt>
        <tbl><tblPr/><tr><trPr/><tc><p><t>A</t></p></tc><tc><p><t>B</t></p></tc></tr></tbl></body></document>"#;
    let notes = "<footnotes><footnote><p><t>Paid.</t></p></footnote></footnotes>";
    let parts = [
        ("_rels/.rels", relations),
        ("word/styles.xml", styles),
        ("word/document2.xml", body),
        ("word/footnotes.xml", notes),
    ];
    assert_eq!(outline(&cut("a.docx", archive(&parts))), ["Urlaub: Twenty\tdays\n\nA | B", "Footnotes: Paid."]);
}

#[test]
fn what_cannot_be_read_is_refused_with_the_cause() {
    for (name, bytes, cause) in [
        ("a.txt", &b""[..], "empty"),
        ("a.md", b" \n", "no text"),
        ("a.txt", b"caf\xe9", "save it as UTF-8"),
        ("a.png", b"\x89PNG\0\0", "not UTF-8 text"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "old Office format"),
        ("a.pdf", b"Hello", "not a sound PDF"),
        ("a.docx", b"Hello", "not a sound DOCX"),
        ("a.zip", &archive(&[("a.txt", "a")]), "no DOCX"),
    ] {
        let error = Extracts::of(Content::file(name, bytes.into())).unwrap_err().to_string();
        assert!(error.contains(cause), "{name}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

    #[test]
    fn no_extract_is_too_long_and_no_letter_is_lost(text in "x([a-zé猫]{0,300}[ .\n。]{1,3}){0,30}") {
        let extracts = cut("a.txt", text.clone());
        prop_assert!(extracts.iter().all(|extract| (1..=EXTRACT_BYTES).contains(&extract.text.len())));
        let kept: String = extracts.iter().flat_map(|extract| extract.text.split_whitespace()).collect();
        prop_assert_eq!(kept, text.split_whitespace().collect::<String>());
    }
}
