//! An artifact's content as a reply. A model or a stranger wrote it, so no browser may take it for a page.

use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemas::{
    Problem,
    artifact::{Artifact, Piece},
};
use serde_json::json;
use sha2::{Digest as _, Sha256};

use crate::openapi::{Describe, Operation};

pub(crate) const BYTES: &str = "application/octet-stream";
/// These hold no script, so they keep their type, and a page can show them. SVG is not among them.
pub const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const ESCAPED_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(crate) struct Download {
    artifact: Artifact,
    body: Body,
}

impl Download {
    /// `read` takes a cursor. The first piece comes before the status line, so most failures are ordinary problems.
    pub(crate) async fn start<F>(artifact: Artifact, read: impl Fn(u64) -> F + Send + 'static) -> Result<Self, Problem>
    where
        F: Future<Output = Result<Piece, Problem>> + Send + 'static,
    {
        let mut rest = pieces(artifact.clone(), read).fuse().boxed();
        let first = rest.try_next().await?;
        let rest = rest.inspect_err(|problem| tracing::warn!(%problem, "a download broke off"));
        Ok(Self { artifact, body: Body::from_stream(stream::iter(first.map(Ok)).chain(rest)) })
    }
}

/// The last piece is sent only if the whole matches its digest, so a complete transfer is a true one.
pub(crate) fn pieces<F>(artifact: Artifact, read: impl Fn(u64) -> F) -> impl Stream<Item = Result<Bytes, Problem>>
where
    F: Future<Output = Result<Piece, Problem>>,
{
    stream::try_unfold((0, artifact.size, Sha256::new()), move |(cursor, left, mut hash)| {
        let (reading, id, digest) = ((left > 0).then(|| read(cursor)), artifact.id.clone(), artifact.digest);
        async move {
            let Some(reading) = reading else { return Ok(None) };
            let Piece { content, next } = reading.await?;
            let left = left.saturating_sub(content.len() as u64);
            hash.update(&content);
            if left == 0 && hash.clone().finalize()[..] != digest.as_bytes()[..] {
                return Err(Problem::internal(format!("the content of {id} does not match its digest")));
            }
            Ok(Some((content, (next, left, hash))))
        }
    })
}

/// RFC 6266: the name in full, after a plain one for clients such as `curl -J`.
fn disposition(name: &str) -> String {
    let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !" .-_()".contains(letter), "_");
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{}", utf8_percent_encode(name, ESCAPED_IN_NAMES))
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        let Artifact { name, media_type, size, digest, .. } = self.artifact;
        let headers = [
            (header::CONTENT_TYPE, if PICTURES.contains(&media_type.as_str()) { media_type } else { BYTES.into() }),
            (header::CONTENT_LENGTH, size.to_string()),
            (header::CONTENT_DISPOSITION, disposition(&name)),
            (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".into()),
            (header::ETAG, format!("\"{digest}\"")),
        ];
        (headers, self.body).into_response()
    }
}

impl Describe for Download {
    fn describe(operation: &mut Operation<'_>) {
        for media_type in PICTURES.into_iter().chain([BYTES]) {
            operation.response("200", "The content", media_type, json!({ "type": "string", "format": "binary" }));
        }
    }
}

#[cfg(test)]
mod tests {
    use schemas::{ArtifactId, Digest};

    use super::*;

    async fn download(stored: [&'static str; 2]) -> Vec<Result<Bytes, Problem>> {
        let (id, digest) = (ArtifactId::generate(), Digest::of("abcd"));
        let artifact =
            Artifact { id, name: "a".into(), media_type: BYTES.into(), size: 4, digest, labels: Default::default() };
        let read = |at: u64| std::future::ready(Ok(Piece { content: stored[at as usize].into(), next: at + 1 }));
        pieces(artifact, read).collect().await
    }

    #[tokio::test]
    async fn content_that_has_changed_never_arrives_whole() {
        assert_eq!(download(["ab", "cd"]).await, [Ok("ab".into()), Ok("cd".into())]);
        for changed in [["ax", "cd"], ["ab", "cde"]] {
            let sent = download(changed).await;
            assert!(matches!(&sent[..], [Ok(_), Err(problem)] if problem.detail.contains("digest")), "{sent:?}");
        }
    }

    #[test]
    fn a_name_stays_inside_its_header() {
        assert_eq!(
            disposition("é\"; a=%41.html"),
            "attachment; filename=\"___ a__41.html\"; filename*=UTF-8''%C3%A9%22%3B%20a%3D%2541.html"
        );
    }
}
