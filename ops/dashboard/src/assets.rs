//! The style sheet, the scripts and the icon, all inside the binary.

use std::sync::LazyLock;

use axum::{http::header, routing::get};
use gateway::Pages;
use schemas::{Digest, text};

macro_rules! joined {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../assets/", $file))),+) };
}

const STYLE: &str = joined!(
    "base.css",
    "parts.css",
    "sign_in.css",
    "overview.css",
    "approvals.css",
    "prose.css",
    "chat.css",
    "tasks.css",
    "usage.css",
    "receipts.css",
    "governance.css",
    "memory.css",
    "schedules.css",
    "organisation.css",
    "system.css"
);
const ASSETS: &[(&str, &str, &str)] = &[
    ("/assets/style.css", "text/css; charset=utf-8", STYLE),
    ("/assets/page.js", "text/javascript; charset=utf-8", joined!("page.js")),
    ("/assets/chat.js", "text/javascript; charset=utf-8", joined!("chat.js")),
    ("/assets/composer.js", "text/javascript; charset=utf-8", joined!("composer.js")),
    ("/assets/upload.js", "text/javascript; charset=utf-8", joined!("upload.js")),
    ("/assets/icon.svg", "image/svg+xml", joined!("icon.svg")),
];

/// Goes in the query of each asset's link, so that browsers may keep it for good.
pub(crate) fn version() -> &'static str {
    static DIGEST: LazyLock<String> = LazyLock::new(|| Digest::of_json(&ASSETS).to_string());
    text::prefix(&DIGEST, 12)
}

pub(crate) fn routes() -> Pages {
    ASSETS.iter().fold(Pages::new(), |pages, &(path, media_type, content)| {
        let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
        pages.route(path, get(async move || (headers, content)))
    })
}
