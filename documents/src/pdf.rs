//! A PDF's text, page by page.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context as _, ensure};
use pdf_extract::{Document, PlainTextOutput, output_doc_page};
use schemas::text::{one_line, preview};

use crate::cutter::Cutter;

pub(crate) fn text(bytes: &[u8]) -> anyhow::Result<String> {
    let (_, pages) = open(bytes)?;
    let numbered = pages.iter().zip(1..).map(|(text, number)| {
        format!("[Page {number} of {}]\n{}", pages.len(), text.as_deref().unwrap_or("[This page cannot be read.]"))
    });
    Ok(numbered.collect::<Vec<_>>().join("\n\n"))
}

/// A line is a heading if the PDF's outline names it.
pub(crate) fn cut(bytes: &[u8], cutter: &mut Cutter) -> anyhow::Result<()> {
    let (document, pages) = open(bytes)?;
    let outline = catch_unwind(AssertUnwindSafe(|| document.get_toc())).ok().and_then(Result::ok);
    let (outline, mut blank) = (outline.unwrap_or_default().toc, Vec::new());
    // Extraction is unsure of the spaces between words.
    let letters = |text: &str| text.split_whitespace().collect::<String>();
    for (text, number) in pages.iter().zip(1_u32..) {
        let Some(text) = text.as_ref().filter(|text| !text.is_empty()) else {
            blank.push(number.to_string());
            continue;
        };
        cutter.page(number);
        let titles = outline.iter().filter(|entry| entry.page == number as usize);
        let (titles, mut lines) = (Vec::from_iter(titles.map(|entry| (letters(&entry.title), entry))), String::new());
        for line in text.lines().map(one_line) {
            let bare = letters(&line);
            if let Some((_, entry)) = titles.iter().find(|(title, _)| !bare.is_empty() && *title == bare) {
                cutter.paragraphs(&std::mem::take(&mut lines));
                cutter.heading(entry.level, &entry.title);
            } else {
                lines.extend([&line, "\n"]);
            }
        }
        cutter.paragraphs(&lines);
    }
    if !blank.is_empty() {
        cutter.remark(format!(
            "no text was found on these pages, which may be scans: {}",
            preview(&blank.join(", "), 200)
        ));
    }
    Ok(())
}

fn open(bytes: &[u8]) -> anyhow::Result<(Document, Vec<Option<String>>)> {
    // Loading decrypts a PDF that opens without a password.
    let document = Document::load_mem(bytes).context("it is not a sound PDF")?;
    ensure!(!document.is_encrypted(), "the PDF needs a password");
    let pages: Vec<_> = document.get_pages().into_keys().map(|number| page(&document, number)).collect();
    ensure!(pages.iter().any(Option::is_some), "no page of the PDF can be read");
    ensure!(pages.iter().flatten().any(|text| !text.is_empty()), "the PDF holds no text; it may be a scan");
    Ok((document, pages))
}

/// The library panics at fonts that it does not know, which need not cost the other pages.
fn page(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let extract = || output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(extract)).ok()?.ok()?;
    Some(text.trim().into())
}
