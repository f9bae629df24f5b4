//! A PDF's text, page by page.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context as _, ensure};
use pdf_extract::{Document, PlainTextOutput, output_doc_page};

pub(super) fn text(bytes: &[u8]) -> anyhow::Result<String> {
    // Loading decrypts a PDF that opens without a password.
    let document = Document::load_mem(bytes).context("it is not a sound PDF")?;
    ensure!(!document.is_encrypted(), "the PDF needs a password");
    let pages: Vec<_> = document.get_pages().into_keys().map(|number| page(&document, number)).collect();
    ensure!(pages.iter().any(Option::is_some), "no page of the PDF can be read");
    ensure!(pages.iter().flatten().any(|text| !text.is_empty()), "the PDF holds no text; it may be a scan");
    let numbered = pages.iter().zip(1..).map(|(text, number)| {
        format!("[Page {number} of {}]\n{}", pages.len(), text.as_deref().unwrap_or("[This page cannot be read.]"))
    });
    Ok(numbered.collect::<Vec<_>>().join("\n\n"))
}

/// The library panics at fonts that it does not know, which need not cost the other pages.
fn page(document: &Document, number: u32) -> Option<String> {
    let mut text = String::new();
    let extract = || output_doc_page(document, &mut PlainTextOutput::new(&mut text), number);
    catch_unwind(AssertUnwindSafe(extract)).ok()?.ok()?;
    Some(text.trim().into())
}
