//! A response's body, and what the server says that it is.

use anyhow::ensure;
use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use outbound::{Response, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Content {
    pub(super) url: String,
    /// Such as `text/html`.
    media_type: Option<String>,
    pub(super) charset: Option<String>,
    #[serde(skip)]
    pub(super) bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Html,
    Pdf,
    Other,
}

impl Content {
    pub(crate) fn of(response: Response) -> Self {
        let declared = response.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse::<Mime>().ok());
        Self {
            url: response.url.into(),
            media_type: declared.as_ref().map(|declared| declared.essence_str().into()),
            charset: declared.and_then(|declared| Some(declared.get_param(mime::CHARSET)?.to_string())),
            bytes: response.body,
        }
    }

    pub(crate) fn pdf(bytes: Vec<u8>) -> Self {
        Self { url: String::new(), media_type: Some("application/pdf".into()), charset: None, bytes }
    }

    pub(super) fn format(&self) -> Format {
        match self.media_type.as_deref() {
            // File hosts often call a PDF `application/octet-stream`.
            _ if self.bytes.starts_with(b"%PDF-") => Format::Pdf,
            Some("application/pdf") => Format::Pdf,
            Some("text/html" | "application/xhtml+xml") => Format::Html,
            _ => Format::Other,
        }
    }

    pub(super) fn decoded(&self) -> String {
        let encoding = self.charset.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        encoding.unwrap_or(UTF_8).decode(&self.bytes).0.into_owned()
    }

    /// The body as it is, unless it is binary.
    pub(super) fn text(&self) -> anyhow::Result<String> {
        let (text, kind) = (self.decoded(), self.media_type.as_deref().unwrap_or("an unnamed type"));
        let is_text = self.format() != Format::Pdf && !text.contains('\0');
        ensure!(is_text, "it is not text, HTML or a PDF, but {} bytes of {kind}", self.bytes.len());
        Ok(text)
    }
}
