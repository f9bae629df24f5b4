//! Reading the attached images and PDFs of a request, for a model that can look at them.

use std::collections::HashSet;

use schemas::{
    Code, Context, Problem,
    artifact::{Artifact, ReadArtifact},
    message::{Message, Origin, Part},
    models::Traits,
};

use crate::Sessions;

/// What every provider takes, once base64 has added a third.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_REQUEST_BYTES: u64 = 14_000_000;
const MAX_FILES: usize = 20;

/// Fills in the newest files that fit, and drops the rest. The model still has their names, and tools to read them.
/// Says whether any is left.
pub(crate) async fn fill(
    sessions: &Sessions,
    context: &Context,
    traits: Traits,
    messages: &mut [Message],
) -> Result<bool, Problem> {
    let takes = |media_type: &str, size: u64| match media_type {
        "image/png" | "image/jpeg" | "image/gif" | "image/webp" => traits.images && size <= MAX_IMAGE_BYTES,
        other => traits.pdfs && other == "application/pdf",
    };
    let (mut room, mut shown) = (MAX_REQUEST_BYTES, HashSet::new());
    for part in messages.iter_mut().rev().flat_map(|message| &mut message.parts) {
        let Part::File { artifact, content } = part else { continue };
        let fits = artifact.size <= room && shown.len() < MAX_FILES && !shown.contains(&artifact.digest);
        if !fits || !takes(&artifact.media_type, artifact.size) {
            continue;
        }
        let bytes = read(sessions, context, artifact).await?;
        // A provider refuses the whole request if a file is not what its name says.
        if let Some(kind) = infer::get(&bytes).filter(|kind| takes(kind.mime_type(), artifact.size)) {
            (artifact.media_type, *content) = (kind.mime_type().into(), bytes.into());
            room -= artifact.size;
            shown.insert(artifact.digest);
        }
    }
    let is_unread = |part: &Part| matches!(part, Part::File { content, .. } if content.is_empty());
    messages.iter_mut().for_each(|message| message.parts.retain(|part| !is_unread(part)));
    Ok(!shown.is_empty())
}

/// Empty if it has been erased.
async fn read(sessions: &Sessions, context: &Context, artifact: &Artifact) -> Result<Vec<u8>, Problem> {
    let (mut bytes, mut cursor) = (Vec::new(), 0);
    while (bytes.len() as u64) < artifact.size {
        match sessions.ask(context, &ReadArtifact { id: artifact.id.clone(), cursor }).await {
            Ok(piece) if !piece.content.is_empty() => {
                bytes.extend_from_slice(&piece.content);
                cursor = piece.next;
            }
            Err(problem) if problem.code != Code::NotFound => return Err(problem),
            _ => return Ok(Vec::new()),
        }
    }
    Ok(bytes)
}

/// For a request that was refused with its files. One damaged image must not fail every later turn of its session.
pub(crate) fn withhold(messages: &mut [Message]) {
    for part in messages.iter_mut().flat_map(|message| &mut message.parts) {
        if let Part::File { artifact, .. } = part {
            let text = format!("(You cannot see {}: your provider refused the request that held it.)", artifact.id);
            *part = Part::Text { text, origin: Origin::User, tainted: false };
        }
    }
}
