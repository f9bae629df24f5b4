//! The commands that try policy out.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::PathBuf,
};

use anyhow::{Context as _, Result};
use clap::builder::styling::Style;
use schemas::{
    ActorId, CallId, GroupId, PolicyName,
    dlp::{DlpStage, DlpTrial, MAX_TRIAL_BYTES, SimulateDlp},
    policy::*,
    receipts::Decision,
    text::escape_controls,
};

use super::{Source, read_draft, warn};
use crate::client::{
    Format,
    api::Api,
    describe::field,
    one_of,
    screen::{self, BAD, DIM, GOOD, WAITING, line, paint},
    table::{self, Cell},
};

#[derive(clap::Args)]
pub(crate) struct Place {
    /// The agent that calls [default: default]
    #[arg(long, value_name = "HANDLE")]
    agent: Option<String>,
    /// The workspace of its session
    #[arg(long, short, value_name = "ID")]
    workspace: Option<GroupId>,
}

#[derive(clap::Args)]
pub(crate) struct Explain {
    /// The tool that is called
    #[arg(required_unless_present = "call")]
    tool: Option<String>,
    /// A JSON object
    #[arg(value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
    arguments: Option<serde_json::Value>,
    /// A past call, in place of a tool and its arguments
    #[arg(long, value_name = "ID", conflicts_with = "tool")]
    call: Option<CallId>,
    #[command(flatten)]
    place: Place,
    /// Whom the agent acts for [default: you]
    #[arg(long, value_name = "ID")]
    person: Option<ActorId>,
    /// Suppose that the session has read content with this label
    #[arg(long)]
    label: Vec<String>,
    /// Suppose that it has read untrusted content
    #[arg(long)]
    untrusted: bool,
}

#[derive(clap::Args)]
pub(crate) struct Simulate {
    /// A TOML file with a `kind` and a `scope`
    #[arg(required_unless_present = "without")]
    file: Option<PathBuf>,
    /// The policy that it replaces [default: the file's name, without its extension]
    #[arg(long)]
    name: Option<PolicyName>,
    /// Try removing this policy instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "name"])]
    without: Option<PolicyName>,
    /// How many of the latest calls [default: 5000]
    #[arg(long, short = 'n', value_name = "N")]
    calls: Option<u32>,
}

#[derive(clap::Args)]
pub(crate) struct Dlp {
    /// [default: standard input]
    text: Option<String>,
    #[arg(long, default_value = "prompt", ignore_case = true, value_parser = one_of::<DlpStage>(DlpStage::NAMES))]
    stage: DlpStage,
    /// Try this file's rules in place of those in force
    #[arg(long, value_name = "FILE")]
    draft: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

fn style(decision: Decision) -> Style {
    match decision {
        Decision::Allow => GOOD,
        Decision::Ask => WAITING,
        Decision::Deny => BAD,
    }
}

pub(super) async fn explain(call: Explain, api: &Api, format: Format) -> Result<()> {
    let Explain { tool, arguments, call: call_id, place: Place { agent, workspace }, person, label, untrusted } = call;
    let asked = ExplainCall {
        call_id,
        tool,
        arguments,
        agent,
        workspace,
        person,
        labels: label.into_iter().collect(),
        untrusted,
    };
    let told: Explanation = api.post("/v1/policy/explain", &asked).await?;
    format.print(&told, || {
        let PolicyFinding { decision, basis, reason } = &told.finding;
        let mut text = format!("{}: {}\n", paint(style(*decision), decision), line(reason));
        text += &(field("rule", line(basis)) + &field("tier", told.tier) + &field("label", line(&told.label)));
        text.extend(
            told.recorded.iter().map(|then| field("was", format_args!("{} ({})", then.decision, line(&then.basis)))),
        );
        let others = told.findings.iter().skip(1);
        text.extend(
            others.map(|it| {
                field("also", format_args!("{} ({})", paint(style(it.decision), it.decision), line(&it.basis)))
            }),
        );
        text
    })
}

pub(super) async fn simulate(
    Simulate { file, name, without, calls }: Simulate,
    api: &Api,
    format: Format,
) -> Result<()> {
    let (name, draft) = match without {
        Some(name) => (name, None),
        None => Source { file: file.unwrap_or_default(), name }.read().map(|(name, draft)| (name, Some(draft)))?,
    };
    let found: Simulation = api.post("/v1/policy/simulate", &SimulatePolicy { name, draft, calls }).await?;
    if format.json {
        return screen::print_json(&found);
    }
    warn(&found.warnings);
    screen::print(&format!("{} of the latest {} calls would be decided otherwise\n", found.changed, found.replayed))?;
    if found.changes.is_empty() {
        return Ok(());
    }
    table::print(&found.changes, false, "", ["WHEN", "CALL", "IS", "WOULD BE", "BY", "TOOL", "ARGUMENTS"], |change| {
        let [before, after] = [&change.before, &change.after].map(|it| Cell::styled(style(it.decision), it.decision));
        let (call, basis) = (Cell::new(&change.call_id), Cell::new(&change.after.basis));
        [Cell::time(change.at), call, before, after, basis, Cell::new(&change.tool), Cell::prose(&change.arguments)]
    })
}

pub(super) async fn suggest(api: &Api, format: Format) -> Result<()> {
    let suggestions: Vec<Suggestion> = api.list("/v1/policy/suggestions", &[], None).await?;
    if suggestions.is_empty() && !format.json {
        screen::note(DIM, "No suggestions. One takes three approvals of like calls, and no denial.");
    }
    let mut by_scope = BTreeMap::<_, Vec<_>>::new();
    suggestions.iter().for_each(|it| by_scope.entry(&it.scope).or_default().push(it));
    let file = |(scope, own): (&PolicyScope, Vec<&Suggestion>)| {
        let (approvals, rules) =
            (own.iter().map(|it| it.approvals).sum::<u32>(), own.iter().map(|it| it.rule.clone()).collect());
        format!(
            "# These would have spared {approvals} approvals.\n{}\n",
            PolicyDraft::of_rules(scope.clone(), rules).to_toml()
        )
    };
    format.print(&suggestions, || escape_controls(&by_scope.into_iter().map(file).collect::<String>()))
}

pub(super) async fn dlp(Dlp { text, stage, draft, place }: Dlp, api: &Api, format: Format) -> Result<()> {
    let read =
        || io::read_to_string(io::stdin().take(MAX_TRIAL_BYTES as u64 + 4)).context("cannot read standard input");
    let (text, draft) = (text.map_or_else(read, Ok)?, draft.as_deref().map(read_draft).transpose()?);
    let asked = SimulateDlp { text, stage, agent: place.agent, workspace: place.workspace, draft };
    let trial: DlpTrial = api.post("/v1/dlp/simulate", &asked).await?;
    for hit in trial.hits.iter().filter(|_| !format.json) {
        screen::note(
            WAITING,
            format_args!("{}: {} × {} ({})", hit.action, hit.count, line(&hit.name), line(&hit.basis)),
        );
    }
    format.print(&trial, || {
        trial.text.as_deref().map_or("(blocked)".into(), |text| escape_controls(text.trim_end())) + "\n"
    })
}
