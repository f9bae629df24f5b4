//! Reading a body that may be endless, or may unpack to any size.

use std::io::Read as _;

use flate2::read::MultiGzDecoder;
use reqwest::header::CONTENT_ENCODING;

use crate::error::{Error, root_cause};

pub(crate) async fn read(mut response: reqwest::Response, max_bytes: usize) -> Result<Vec<u8>, Error> {
    if response.content_length().is_some_and(|length| length > max_bytes as u64) {
        return Err(Error::TooLarge(max_bytes));
    }
    let mut body = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(|error| Error::Broken(root_cause(error)))? {
        if body.len() + piece.len() > max_bytes {
            return Err(Error::TooLarge(max_bytes));
        }
        body.extend_from_slice(&piece);
    }
    let encoding = response.headers().get(CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
    match encoding.as_deref() {
        _ if body.is_empty() => Ok(body),
        None | Some(b"" | b"identity") => Ok(body),
        Some(b"gzip" | b"x-gzip") => {
            let unpacked = tokio::task::spawn_blocking(move || gunzip(&body, max_bytes)).await;
            unpacked.map_err(|error| Error::Broken(error.to_string()))?
        }
        Some(_) => Err(Error::Broken("its encoding is not gzip, the only one that was asked for".into())),
    }
}

fn gunzip(packed: &[u8], max_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    let unpacked = MultiGzDecoder::new(packed).take(max_bytes as u64 + 1).read_to_end(&mut body);
    unpacked.map_err(|error| Error::Broken(format!("its gzip is damaged ({error})")))?;
    if body.len() > max_bytes { Err(Error::TooLarge(max_bytes)) } else { Ok(body) }
}
