//! Reading pages and files: as one text for a model, or as extracts for an index.

mod content;
mod cutter;
mod docx;
mod folder;
mod html;
mod markdown;
mod pdf;
mod reader;
mod table;

pub use content::Content;
pub use cutter::{Extracts, pieces};
pub use folder::files_in;
pub use reader::{READ_DOCUMENT, Reader, read_document};
