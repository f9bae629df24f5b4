//! What the safeguards make of a call: halts, hosts, ceilings, the rule on untrusted content, and DLP.

use std::path::Path;

use guard::{Destination, Guard, Subject, dlp::Hits};
use schemas::{
    OrgId,
    dlp::{DlpAction, DlpStage},
    perimeter::{FileReach, Labels},
    receipts::Decision,
    tools::ToolSpec,
};

use super::{
    Policy,
    facts::{Call, Facts, Reach},
    rulebook::Finding,
};

/// A command can read a file and send it in one call, so all that it could read counts before it runs.
pub(super) fn labels(guard: &Guard, facts: Facts, spec: &ToolSpec, policy: &Policy) -> Labels {
    // Only there can there be more roots than one, and the gate knows only the first.
    let has_configured_roots = policy.org == OrgId::default() && facts.setting.workspace.is_none();
    let root = Path::new(&policy.directory);
    let is_in_reach = |folder: &Path| folder.is_relative() || folder.starts_with(root) || root.starts_with(folder);
    let folders = guard.folders(facts.setting).filter(|_| spec.reads == FileReach::Roots);
    let folders = folders.filter(|(folder, _)| has_configured_roots || is_in_reach(Path::new(folder)));
    folders.map(|(_, label)| label).chain(&facts.exposure.labels).cloned().collect()
}

pub(super) fn findings(guard: &Guard, call: &Call) -> (Vec<Finding>, Hits) {
    let (Facts { tool, setting, exposure, .. }, labels, reach) = (call.facts, &call.labels, call.reach());
    let mut found = Vec::from_iter(guard.halt(setting, Subject::Tool(tool)));
    found.extend(guard.probation(setting));
    found.extend(guard.ceilings(setting, Destination::Tool(tool), labels));
    let host = match &reach {
        Reach::Nowhere => None,
        Reach::Host(host) => Some(Some(host.as_str())),
        Reach::Anywhere => Some(None),
    };
    if let Some(host) = host {
        found.extend(guard.host(setting, host));
        found.extend(guard.ceilings(setting, Destination::Host(host), labels));
    }
    let mut found: Vec<_> = found.into_iter().map(Finding::from).collect();
    if host.is_some() && exposure.untrusted && guard.is_sensitive(labels) {
        let label = guard.ladder().highest(labels);
        let reason =
            format!("this session has read untrusted content, it has {label} content, and {tool} can send data out");
        found.push(Finding::new(Decision::Ask, "untrusted_content", reason));
    }

    let (scanner, mut hits) = (guard.scanner(setting, DlpStage::Arguments), Hits::default());
    if !scanner.is_empty() {
        scanner.clean_tree(&mut call.facts.arguments.clone(), &mut hits);
    }
    // A model's arguments come redacted. Any others cannot be changed here, since leave is bound to them.
    let stopped = hits.0.iter().filter(|hit| hit.action > DlpAction::Flag);
    found.extend(
        stopped.map(|hit| Finding::new(Decision::Deny, &hit.basis, format!("its arguments match `{}`", hit.name))),
    );
    (found, hits)
}
