//! Checking a file against the organisation's tools and models.

use std::sync::Arc;

use bus::Request;
use schemas::{
    Code, Context, Problem,
    agents::{Finding, ValidateAgent, Validation},
    models::GetTraits,
    patterns,
    tools::{Catalogue, GetCatalogue},
};

use crate::{
    PATIENCE, Registry,
    file::{AgentFile, finding, nearest},
};

pub(crate) async fn validate(registry: Arc<Registry>, request: Request<ValidateAgent>) -> Result<Validation, Problem> {
    Ok(match registry.check(&request.context, &request.body.source).await? {
        Ok(file) => Validation { warnings: warnings(&file), definition: Some(file.definition), errors: Vec::new() },
        Err(errors) => Validation { definition: None, errors, warnings: Vec::new() },
    })
}

impl Registry {
    pub(crate) async fn check(
        &self,
        context: &Context,
        source: &str,
    ) -> Result<Result<AgentFile, Vec<Finding>>, Problem> {
        let file = match AgentFile::read(source) {
            Ok(file) => file,
            unreadable => return Ok(unreadable),
        };
        let mut faults = unknown_tools(&file, &self.bus.call(context, &GetCatalogue {}, PATIENCE).await?);
        if let Some(model) = &file.definition.model {
            match self.bus.call(context, &GetTraits { model: Some(model.clone()) }, PATIENCE).await {
                Err(problem) if problem.code == Code::InvalidRequest => {
                    let (fault, fix) =
                        problem.detail.rsplit_once(": ").unwrap_or((&problem.detail, "name another model"));
                    faults.push(finding(file.line_of("model", ""), fault, fix));
                }
                answer => drop(answer?),
            }
        }
        faults.sort_by_key(|fault| fault.line);
        Ok(if faults.is_empty() { Ok(file) } else { Err(faults) })
    }
}

fn unknown_tools(file: &AgentFile, catalogue: &Catalogue) -> Vec<Finding> {
    let known = || catalogue.tools.iter().map(|tool| tool.name.as_str());
    let is_unknown =
        |pattern: &&String| patterns::check(pattern).is_ok() && !known().any(|name| patterns::matches(pattern, name));
    let explain = |pattern: &String| {
        let all = || format!("remove it, or use one of {}", known().collect::<Vec<_>>().join(", "));
        let fix = nearest(pattern, known()).map_or_else(all, |name| format!("write `{name}`, or remove it"));
        finding(file.line_of("tools", pattern), format!("no tool here matches `{pattern}`"), fix)
    };
    file.definition.tools.iter().filter(is_unknown).map(explain).collect()
}

fn warnings(file: &AgentFile) -> Vec<Finding> {
    let (definition, mut warnings) = (&file.definition, Vec::new());
    if definition.tools.is_empty() {
        warnings.push(finding(
            file.line_of("tools", ""),
            "the agent has no tools",
            "if it needs any, list them under `tools`",
        ));
    }
    if !definition.skills.is_empty() && !patterns::any_matches(&definition.tools, schemas::skills::VIEW_TOOL) {
        let fault = "`skills` names skills that the agent has no tool to read";
        warnings.push(finding(file.line_of("skills", ""), fault, "add `skill_view` and `skill_file` to `tools`"));
    }
    if !definition.knowledge.is_empty() && !patterns::any_matches(&definition.tools, "knowledge_search") {
        let fault = "`knowledge` names collections that the agent has no tool to search";
        warnings.push(finding(file.line_of("knowledge", ""), fault, "add `knowledge_search` to `tools`"));
    }
    warnings
}
