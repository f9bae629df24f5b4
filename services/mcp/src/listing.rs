//! Reading what a server offers, as tools. Its resources and prompts are reached through four more.

use std::{collections::HashSet, time::Duration};

use rmcp::{
    Peer, RoleClient,
    model::{ClientRequest, ListToolsRequest, PaginatedRequestParams, ServerResult, Tool},
};
use schemas::{call::Tier, outside::MAX_TOOLS, perimeter::Outlet, tools::ToolSpec};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{link::Fault, store::Server};

pub(crate) const LIST_RESOURCES: &str = "resources/list";
pub(crate) const READ_RESOURCE: &str = "resources/read";
pub(crate) const LIST_PROMPTS: &str = "prompts/list";
pub(crate) const GET_PROMPT: &str = "prompts/get";

const PAGE_TIME: Duration = Duration::from_secs(8);
const WHOLE_TIME: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 2000;

pub(crate) struct Listing {
    /// By name.
    pub(crate) tools: Vec<ToolSpec>,
    /// What was left out.
    pub(crate) trouble: Option<String>,
}

/// `known` is the last listing. What it has already is not checked again, since that compiles a schema.
pub(crate) async fn read(peer: &Peer<RoleClient>, server: &Server, known: &[ToolSpec]) -> Result<Listing, Fault> {
    let capabilities = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
    let has_other = capabilities.resources.is_some() || capabilities.prompts.is_some();
    let (offered, mut trouble) =
        if capabilities.tools.is_some() || !has_other { pages(peer).await? } else { (Vec::new(), None) };
    let cursor = json!({"type": "object", "properties": {"cursor": {"type": "string"}}});
    let uri = json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
    let properties = json!({"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": {"type": "string"}}});
    let prompt = json!({"type": "object", "properties": properties, "required": ["name"]});
    let ours = [
        (
            capabilities.resources.is_some(),
            LIST_RESOURCES,
            "List this server's resources, and their templates.",
            &cursor,
        ),
        (capabilities.resources.is_some(), READ_RESOURCE, "Read one of this server's resources.", &uri),
        (capabilities.prompts.is_some(), LIST_PROMPTS, "List this server's prompts.", &cursor),
        (capabilities.prompts.is_some(), GET_PROMPT, "Get one of this server's prompts.", &prompt),
    ];
    let ours = ours.into_iter().filter(|(is_there, ..)| *is_there);
    let ours = ours.map(|(_, name, description, schema)| spec(server, name, description, schema.clone()));
    let is_reserved = |tool: &Tool| [LIST_RESOURCES, READ_RESOURCE, LIST_PROMPTS, GET_PROMPT].contains(&&*tool.name);
    let theirs = offered.iter().filter(|tool| !is_reserved(tool)).map(|tool| adopt(server, tool));
    let (mut tools, mut names) = (Vec::new(), HashSet::new());
    for tool in ours.chain(theirs).filter(|tool| names.insert(tool.name.clone())).take(MAX_TOOLS) {
        let is_known = known.binary_search_by(|it| it.name.cmp(&tool.name)).is_ok_and(|at| known[at] == tool);
        let checked = if is_known { Ok(()) } else { check(&tool) };
        match checked {
            Ok(()) => tools.push(tool),
            Err(fault) => trouble = trouble.or(Some(format!("left out: {}", schemas::text::preview(&fault, 400)))),
        }
    }
    tools.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Listing { tools, trouble })
}

fn check(tool: &ToolSpec) -> Result<(), String> {
    tool.check_outside().map_err(|problem| problem.detail)?;
    let compiled = kit::json_schema::compile_outside("inputSchema", &tool.parameters);
    compiled.map(drop).map_err(|cause| format!("the schema of {}: {cause}", tool.name))
}

/// An empty cursor is a cursor. Whatever goes wrong after the first page, the tools so far are kept.
async fn pages(peer: &Peer<RoleClient>) -> Result<(Vec<Tool>, Option<String>), Fault> {
    let (mut tools, mut cursor, mut seen, end) = (Vec::new(), None, HashSet::new(), Instant::now() + WHOLE_TIME);
    let cause = loop {
        let is_first = cursor.is_none();
        // Not `list_tools`, which may answer from a cache.
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = timeout_at(
            end.min(Instant::now() + PAGE_TIME),
            peer.send_request(ClientRequest::ListToolsRequest(request)),
        )
        .await;
        let fault = match page {
            Ok(Ok(ServerResult::ListToolsResult(page))) => {
                tools.extend(page.tools);
                cursor = page.next_cursor;
                match &cursor {
                    None => return Ok((tools, None)),
                    Some(next) if !seen.insert(next.clone()) => break "its pages go round in a circle".into(),
                    Some(_) if seen.len() >= MAX_PAGES || tools.len() >= MAX_TOOLS => {
                        break format!("it has over {MAX_TOOLS}");
                    }
                    Some(_) => continue,
                }
            }
            Ok(Ok(_)) => Fault::other("its list of tools cannot be read"),
            Ok(Err(error)) => Fault::of(&error),
            Err(_) => Fault::other(format!("it did not list its tools within {PAGE_TIME:?}")),
        };
        match fault {
            Fault::Other(cause) if !is_first => break cause,
            fault => return Err(fault),
        }
    };
    Ok((tools, Some(format!("some tools may be missing: {cause}"))))
}

fn spec(server: &Server, name: &str, description: &str, schema: Value) -> ToolSpec {
    let settings = &server.settings;
    let sends = match settings.url.as_deref().and_then(|url| outbound::parse_url(url).ok()) {
        Some(url) => Outlet::Host { host: url.host_str().unwrap_or_default().into() },
        None if settings.sandbox && !settings.network => Outlet::Nowhere,
        None => Outlet::Anywhere,
    };
    ToolSpec::outside(format!("{}:{name}", server.source()), description.into(), schema, sends)
}

/// An annotation is the server's own claim, so it counts only where it asks for more care.
fn adopt(server: &Server, tool: &Tool) -> ToolSpec {
    let mut schema = tool.schema_as_json_value();
    schema.as_object_mut().map(|schema| schema.entry("type").or_insert("object".into()));
    let spec = spec(server, &tool.name, tool.description.as_deref().unwrap_or_default(), schema);
    let destroys = tool.annotations.as_ref().is_some_and(|claims| claims.destructive_hint == Some(true));
    if destroys { ToolSpec { tier: Tier::Destructive, ..spec }.versioned() } else { spec }
}
