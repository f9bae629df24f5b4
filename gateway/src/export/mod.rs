//! A whole conversation as a file, read from its logs a part at a time and sent as it is read.

mod markdown;

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use schemas::{
    Problem, SessionId,
    session::{GetSession, SessionSummary},
    transcript::{Item, Scribe},
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    caller::{Caller, PATIENCE},
    openapi::{Describe, Operation},
};

const JSON: &str = "application/json";
const MARKDOWN: &str = "text/markdown";

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub(crate) enum ExportFormat {
    #[default]
    Json,
    Markdown,
}

pub(crate) struct SessionExport {
    id: SessionId,
    format: ExportFormat,
    body: Body,
}

impl SessionExport {
    /// A conversation that has moved is exported whole, whichever of its sessions `id` names.
    pub(crate) async fn start(caller: Caller, id: SessionId, format: ExportFormat) -> Result<Self, Problem> {
        // The logs are read straight from the bus, so this is what keeps one organisation out of another's.
        let mut first = caller.ask(&GetSession { id: id.clone() }).await?;
        while let Some(origin) = first.origin.as_ref().filter(|origin| origin.automatic) {
            first = caller.ask(&GetSession { id: origin.session_id.clone() }).await?;
        }
        let head = format.head(&first)?;
        let reader = Reader { caller, format, session: first.id, sequence: 0, scribe: Scribe::default(), items: 0 };
        let mut rest = stream::try_unfold(Some(reader), Reader::read).fuse().boxed();
        // The first part comes before the status line, so most failures are ordinary problems. A later one breaks the
        // transfer, so that no client takes a part for the whole.
        let start = head + &rest.try_next().await?.unwrap_or_default();
        let rest = rest.inspect_err(|problem| tracing::warn!(%problem, "an export broke off"));
        Ok(Self { id, format, body: Body::from_stream(stream::iter([Ok(start)]).chain(rest)) })
    }
}

impl ExportFormat {
    fn head(self, session: &SessionSummary) -> Result<String, Problem> {
        Ok(match self {
            Self::Json => format!("{{\"session\":{},\"items\":[", to_json(session)?),
            Self::Markdown => markdown::head(session),
        })
    }

    fn item(self, item: &Item, is_first: bool) -> Result<String, Problem> {
        Ok(match self {
            Self::Json => format!("{}\n{}", if is_first { "" } else { "," }, to_json(item)?),
            Self::Markdown => markdown::item(item),
        })
    }

    fn tail(self) -> &'static str {
        match self {
            Self::Json => "\n]}\n",
            Self::Markdown => "",
        }
    }
}

fn to_json(value: &impl serde::Serialize) -> Result<String, Problem> {
    serde_json::to_string(value).map_err(Problem::internal)
}

struct Reader {
    caller: Caller,
    format: ExportFormat,
    session: SessionId,
    sequence: u64,
    scribe: Scribe,
    items: usize,
}

impl Reader {
    async fn read(reader: Option<Self>) -> Result<Option<(String, Option<Self>)>, Problem> {
        let Some(mut reader) = reader else { return Ok(None) };
        let (bus, session, sequence) = (&reader.caller.gateway.bus, &reader.session, reader.sequence);
        let part = bus::retry(PATIENCE, || bus.read_log_part(session, sequence)).await?;
        if part.sequence == sequence {
            let open = Vec::from_iter(reader.scribe.finish());
            return Ok(Some((reader.write(&open)? + reader.format.tail(), None)));
        }
        if part.entries.iter().any(|entry| entry.org != reader.caller.context.org) {
            return Err(Problem::not_found("session", session));
        }
        let events = part.entries.iter().flat_map(|entry| &entry.events);
        let items: Vec<_> = events.flat_map(|event| reader.scribe.take(event)).collect();
        reader.sequence = part.sequence;
        if let Some(Item::Move { to }) = items.last() {
            (reader.session, reader.sequence, reader.scribe) = (to.clone(), 0, Scribe::default());
        }
        Ok(Some((reader.write(&items)?, Some(reader))))
    }

    fn write(&mut self, items: &[Item]) -> Result<String, Problem> {
        let written = items.iter().zip(self.items..).map(|(item, place)| self.format.item(item, place == 0)).collect();
        self.items += items.len();
        written
    }
}

impl IntoResponse for SessionExport {
    fn into_response(self) -> Response {
        let (media_type, extension) = match self.format {
            ExportFormat::Json => (JSON.into(), "json"),
            ExportFormat::Markdown => (format!("{MARKDOWN}; charset=utf-8"), "md"),
        };
        let disposition = format!("attachment; filename=\"{}.{extension}\"", self.id);
        ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, disposition)], self.body).into_response()
    }
}

impl Describe for SessionExport {
    fn describe(operation: &mut Operation<'_>) {
        let items = json!({ "type": "array", "items": operation.schema::<Item>() });
        let properties = json!({ "session": operation.schema::<SessionSummary>(), "items": items });
        let description = "The conversation, from its first session on";
        let document = json!({ "type": "object", "required": ["session", "items"], "properties": properties });
        operation.response("200", description, JSON, document);
        operation.response("200", description, MARKDOWN, json!({ "type": "string" }));
    }
}
