//! What each source offers, beside what a person last accepted. A tool is in the catalogue while the two are the same.

use std::{collections::BTreeSet, sync::Arc};

use bus::Request;
use jsonschema::Validator;
use kit::json_schema;
use schemas::{
    Code, Context, Digest, Page, Problem,
    outside::{AcceptToolChange, ListToolChanges, MAX_TOOLS, MCP, OfferTools, ToolChange},
    text::escape_controls,
    tools::ToolSpec,
};
use serde_json::json;
use similar::TextDiff;

use super::Outside;
use crate::store::Pin;

/// Refuses a definition that could not be offered, or whose calls could not be checked.
pub(super) fn check(spec: &ToolSpec) -> Result<(), Problem> {
    spec.check_outside()?;
    compile(spec).map(drop)
}

pub(super) fn compile(spec: &ToolSpec) -> Result<Validator, Problem> {
    json_schema::compile_outside("parameters", &spec.parameters)
        .map_err(|cause| Problem::invalid(format!("the schema of {} cannot be used: {cause}", spec.name)))
}

pub(crate) async fn offer(outside: Arc<Outside>, request: Request<OfferTools>) -> Result<(), Problem> {
    let (context, OfferTools { source, tools }) = (&request.context, request.body);
    if !source.starts_with(MCP) {
        return Err(Problem::forbidden("only an MCP server's tools are offered this way"));
    }
    let Some(mut tools) = tools else { return outside.forget(context, &source).await };
    // A server's tools are offered twice a minute, and checking them compiles every schema.
    if outside.store.pins(context).is_last_offer(&source, &tools).await? {
        return Ok(());
    }
    tools.retain(|tool| tool.name.starts_with(&format!("{source}:")) && check(tool).is_ok());
    outside.take_offer(context, &source, &tools, true).await
}

pub(crate) async fn list_changes(
    outside: Arc<Outside>,
    request: Request<ListToolChanges>,
) -> Result<Page<ToolChange>, Problem> {
    let held = outside.store.pins(&request.context).held().await?;
    held.iter().map(change).collect::<Result<_, _>>().map(Page::whole)
}

pub(crate) async fn accept(outside: Arc<Outside>, request: Request<AcceptToolChange>) -> Result<ToolChange, Problem> {
    let pins = outside.store.pins(&request.context);
    let pin = pins.offered().await?.into_iter().find(|pin| Digest::of(&pin.offered) == request.body.id);
    let gone = || Problem::new(Code::NotFound, "no tool has that definition now: list the changes again");
    let pin = pin.ok_or_else(gone)?;
    let change = change(&pin)?;
    pins.accept(&pin).await?;
    outside.outbox.flush();
    Ok(change)
}

fn change(pin: &Pin) -> Result<ToolChange, Problem> {
    let read = |definition: &str| serde_json::from_str::<ToolSpec>(definition).map_err(Problem::internal);
    let (offered, accepted) = (read(&pin.offered)?, pin.accepted.as_deref().map(read).transpose()?);
    let (before, after) = (accepted.as_ref().map(readable).unwrap_or_default(), readable(&offered));
    let diff = TextDiff::from_lines(&before, &after).unified_diff().header("accepted", "offered").to_string();
    Ok(ToolChange { id: Digest::of(&pin.offered), tool: offered.name, is_new: accepted.is_none(), diff })
}

/// Characters that a person would not see, and a model would, are spelt out.
fn readable(ToolSpec { description, parameters, tier, idempotent, sends, .. }: &ToolSpec) -> String {
    let rest = json!({"tier": tier, "idempotent": idempotent, "sends": sends, "parameters": parameters});
    escape_controls(&format!("{description}\n{rest:#}\n")).to_string()
}

impl Outside {
    pub(super) async fn take_offer(
        &self,
        context: &Context,
        source: &str,
        tools: &[ToolSpec],
        trusts_first: bool,
    ) -> Result<(), Problem> {
        if tools.len() > MAX_TOOLS || BTreeSet::from_iter(tools.iter().map(|tool| &tool.name)).len() < tools.len() {
            return Err(Problem::invalid(format!(
                "there may be at most {MAX_TOOLS} tools, each with a name of its own"
            )));
        }
        self.store.pins(context).take_offer(source, tools, trusts_first).await.map(|()| self.outbox.flush())
    }

    pub(super) async fn forget(&self, context: &Context, source: &str) -> Result<(), Problem> {
        self.store.pins(context).forget(source).await.map(|()| self.outbox.flush())
    }
}

#[cfg(test)]
mod tests {
    use schemas::perimeter::Outlet;
    use serde_json::Map;

    use super::*;

    #[test]
    fn a_schema_may_recur_and_look_around_but_not_expand_without_limit() {
        let tool = |schema| ToolSpec::outside("mcp:notes:find".into(), String::new(), schema, Outlet::Anywhere);
        let properties = json!({"name": {"pattern": "^(?!-)"}, "within": {"$ref": "#"}});
        check(&tool(json!({"type": "object", "properties": properties}))).unwrap();

        let to = |n: u32| json!({"$ref": format!("#/$defs/{n}")});
        let doubling = (0..25_u32).map(|n| (n.to_string(), json!({"allOf": [to(n + 1), to(n + 1)]})));
        let doubling: Map<_, _> = doubling.chain([("25".into(), json!({}))]).collect();
        let refusal = check(&tool(json!({"type": "object", "allOf": [to(0)], "$defs": doubling}))).unwrap_err();
        assert!(refusal.detail.contains("written out"), "{refusal}");
    }
}
