//! A document's bytes, and what its server or its name says that it is.

use anyhow::{bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use outbound::{Response, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Content {
    /// Or a file's name.
    pub(crate) url: String,
    /// Such as `text/html`.
    media_type: Option<String>,
    pub(crate) charset: Option<String>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Html,
    Pdf,
    Other,
}

/// The formats that are cut into extracts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    Markdown,
    Html,
    Pdf,
    Docx,
    Table,
}

impl Content {
    pub fn of(response: Response) -> Self {
        let declared = response.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse::<Mime>().ok());
        Self {
            url: response.url.into(),
            media_type: declared.as_ref().map(|declared| declared.essence_str().into()),
            charset: declared.and_then(|declared| Some(declared.get_param(mime::CHARSET)?.to_string())),
            bytes: response.body,
        }
    }

    pub fn pdf(bytes: Vec<u8>) -> Self {
        Self { media_type: Some("application/pdf".into()), ..Self::file("", bytes) }
    }

    pub fn file(name: &str, bytes: Vec<u8>) -> Self {
        Self { url: name.into(), media_type: None, charset: None, bytes }
    }

    pub(crate) fn format(&self) -> Format {
        match self.media_type.as_deref() {
            // File hosts often call a PDF `application/octet-stream`.
            _ if self.bytes.starts_with(b"%PDF-") => Format::Pdf,
            Some("application/pdf") => Format::Pdf,
            Some("text/html" | "application/xhtml+xml") => Format::Html,
            _ => Format::Other,
        }
    }

    pub(crate) fn kind(&self) -> anyhow::Result<Kind> {
        let path = outbound::parse_url(&self.url).map_or_else(|_| self.url.clone(), |url| url.path().into());
        let extension = path.rsplit_once('.').unwrap_or_default().1.to_lowercase();
        Ok(match (self.format(), self.media_type.as_deref(), extension.as_str()) {
            (Format::Pdf, ..) | (Format::Other, _, "pdf") => Kind::Pdf,
            _ if self.bytes.starts_with(b"PK\x03\x04") => Kind::Docx,
            _ if self.bytes.starts_with(b"\xd0\xcf\x11\xe0") => {
                bail!("it has a password, or is in an old Office format; save it as DOCX or PDF with no password")
            }
            _ if self.bytes.starts_with(br"{\rtf") => bail!("it is RTF; save it as DOCX or PDF"),
            (Format::Html, ..) | (.., "html" | "htm" | "xhtml") => Kind::Html,
            (.., "docx") => Kind::Docx,
            (_, Some("text/csv" | "text/tab-separated-values"), _) | (.., "csv" | "tsv") => Kind::Table,
            (_, Some("text/markdown"), _) | (.., "md" | "markdown" | "mdx") => Kind::Markdown,
            _ => Kind::Text,
        })
    }

    /// With whether any of it was not in its encoding.
    pub(crate) fn decoded(&self) -> (String, bool) {
        let encoding = self.charset.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        let (text, _, is_garbled) = encoding.unwrap_or(UTF_8).decode(&self.bytes);
        (text.into_owned(), is_garbled)
    }

    /// The body as it is, unless it is binary.
    pub fn text(&self) -> anyhow::Result<String> {
        let (text, kind) = (self.decoded().0, self.media_type.as_deref().unwrap_or("an unnamed type"));
        let is_text = self.format() != Format::Pdf && !text.contains('\0');
        ensure!(is_text, "it is not text, HTML or a PDF, but {} bytes of {kind}", self.bytes.len());
        Ok(text)
    }

    /// With LF line ends, and without a terminal's colour codes. What is kept for good must not be garbled.
    pub(crate) fn exact_text(&self) -> anyhow::Result<String> {
        let (text, is_garbled) = self.decoded();
        ensure!(!text.contains('\0'), "it is not UTF-8 text, Markdown, HTML, CSV, PDF or DOCX");
        ensure!(!is_garbled, "it is not in UTF-8; save it as UTF-8");
        Ok(anstream::adapter::strip_str(&text.replace("\r\n", "\n").replace('\r', "\n")).to_string())
    }
}
