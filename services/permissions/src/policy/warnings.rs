//! What is allowed in a draft but probably not meant. Only what is certain is reported, so silence proves nothing.

use schemas::{
    call::Tier,
    patterns::{self, is_literal},
    policy::{PolicyRow, PolicyRule, PolicyScope, PolicyTerms, PolicyWarning, WarningKind},
    receipts::Decision,
    tools::ToolSpec,
};

use super::{BLANKET_TIER, Policy, Rulebook, rule_set::Listed, rules};

const MAX_WARNINGS: usize = 100;

/// A rule, with the tools that it names.
struct Seen<'a> {
    listed: &'a Listed,
    tools: Vec<&'a ToolSpec>,
    is_drafts: bool,
}

/// `book` holds the draft.
pub fn of(row: &PolicyRow, book: &Rulebook, policy: &Policy, models: &[String]) -> Vec<PolicyWarning> {
    let (prefix, mut warnings) = (format!("{}#", row.basis()), Vec::new());
    let mut warn = |kind, message| warnings.push(PolicyWarning { kind, message });
    let tools: Vec<_> = policy.specs().map(|spec| spec.name.clone()).collect();
    let (mut named_tools, mut named_models) = (Vec::new(), Vec::new());
    match &row.draft.terms {
        PolicyTerms::Rules(_) => {
            let configured = configured(policy);
            let seen = configured.iter().chain(&book.rules.rules).map(|listed| Seen {
                tools: policy.specs().filter(|spec| patterns::matches(&listed.rule.tool, &spec.name)).collect(),
                is_drafts: listed.basis.starts_with(&prefix),
                listed,
            });
            let seen: Vec<_> = seen.collect();
            let drafted = (0..seen.len()).filter(|&place| seen[place].is_drafts);
            let found =
                drafted.flat_map(|place| alone(&seen[place], tools.len()).into_iter().chain(among(&seen, place)));
            found.take(MAX_WARNINGS).for_each(|(kind, message)| warn(kind, message));
        }
        PolicyTerms::Cedar(_) => {
            let wide = book.cedar.statements.iter().filter(|(basis, it)| basis.starts_with(&prefix) && it.is_wide);
            wide.for_each(|(_, it)| {
                warn(WarningKind::Wide, format!("{} permits every tool, with no condition", it.title))
            });
        }
        PolicyTerms::Models(limit) => named_models.extend(limit.allow.iter().flatten().chain(&limit.deny)),
        PolicyTerms::Perimeter(perimeter) => {
            named_tools.extend(perimeter.tools.keys().chain(perimeter.ceilings.iter().flat_map(|it| &it.tool)));
            named_models.extend(perimeter.ceilings.iter().flat_map(|it| &it.model));
        }
        _ => {}
    }
    for (what, named, known) in [("tool", named_tools, &tools[..]), ("model", named_models, models)] {
        for pattern in named.into_iter().filter(|pattern| !known.iter().any(|name| patterns::matches(pattern, name))) {
            warn(WarningKind::Unmatched, format!("`{pattern}` matches no {what}; there are {}", known.join(", ")));
        }
    }
    warnings.truncate(MAX_WARNINGS);
    warnings
}

fn configured(policy: &Policy) -> Vec<Listed> {
    let listed = |rule: &schemas::permissions::Rule| Listed {
        scope: PolicyScope::Installation,
        basis: format!("rule:{}", rule.number),
        title: format!("rule {} of the configuration", rule.number),
        rule: PolicyRule { up_to: rule.up_to, ..PolicyRule::new(&rule.tool, rule.decision) },
    };
    policy.rules.iter().map(listed).collect()
}

fn alone(
    Seen { listed: Listed { title, rule, .. }, tools, .. }: &Seen,
    all_tools: usize,
) -> Option<(WarningKind, String)> {
    let has = |spec: &&ToolSpec, name: &String| spec.parameters["properties"].get(name).is_some();
    if tools.is_empty() {
        return Some((WarningKind::Unmatched, format!("{title} matches no tool")));
    }
    if let Some(name) = rule.arguments.keys().find(|name| !tools.iter().any(|spec| has(spec, name))) {
        return Some((
            WarningKind::Unmatched,
            format!("{title} never matches: `{}` has no argument `{name}`", rule.tool),
        ));
    }
    let is_unconditional = rule.arguments.values().all(|glob| glob.trim_matches('*').is_empty());
    let reach = rule.up_to.unwrap_or(BLANKET_TIER);
    let risky: Vec<_> = tools.iter().filter(|spec| (Tier::Write..=reach).contains(&spec.tier)).collect();
    let is_wide = match rule.decision {
        Decision::Allow => {
            reach == Tier::Destructive || risky.len() > 2 || risky.iter().any(|spec| spec.tier >= Tier::Exec)
        }
        _ => tools.len() == all_tools,
    };
    let names = || tools.iter().map(|spec| spec.name.as_str()).collect::<Vec<_>>().join(", ");
    (is_unconditional && is_wide)
        .then(|| (WarningKind::Wide, format!("{title} says `{}` to any call of {}", rule.decision, names())))
}

fn among(all: &[Seen], place: usize) -> Option<(WarningKind, String)> {
    let own = &all[place];
    let Listed { title, rule, .. } = own.listed;
    all.iter().enumerate().filter(|(other, _)| *other != place).find_map(|(other_place, other)| {
        let Listed { title: theirs, rule: other_rule, .. } = other.listed;
        if other_rule.decision > rule.decision && covers(other, own) {
            Some((WarningKind::Contradicted, format!("{title} never decides: {theirs} says `{}`", other_rule.decision)))
        } else if other_rule.decision < rule.decision && !other.is_drafts && covers(own, other) {
            Some((
                WarningKind::Contradicted,
                format!("{title} overrules all of {theirs}, which says `{}`", other_rule.decision),
            ))
        } else {
            // Of two rules that say the same, the later is the one to drop.
            let is_shadowed = does_as_much(other, own) && (other_place < place || !does_as_much(own, other));
            is_shadowed.then(|| (WarningKind::Shadowed, format!("{title} adds nothing to {theirs}")))
        }
    })
}

fn does_as_much(wide: &Seen, narrow: &Seen) -> bool {
    let (one, other) = (&wide.listed.rule, &narrow.listed.rule);
    let is_as_strong = || match one.decision {
        Decision::Allow => one.up_to.unwrap_or(BLANKET_TIER) >= other.up_to.unwrap_or(BLANKET_TIER),
        // A grant lifts the configuration's `ask`, and not a policy's.
        Decision::Ask => rules::routing(other).is_none() && !wide.listed.basis.starts_with("rule:"),
        Decision::Deny => true,
    };
    one.decision == other.decision && covers(wide, narrow) && is_as_strong()
}

fn covers(wide: &Seen, narrow: &Seen) -> bool {
    let arguments = &narrow.listed.rule.arguments;
    wide.listed.rule.arguments.iter().all(|(name, glob)| arguments.get(name).is_some_and(|own| includes(glob, own)))
        && wide.listed.scope.contains(&narrow.listed.scope)
        && !narrow.tools.is_empty()
        && narrow.tools.iter().all(|spec| wide.tools.iter().any(|own| own.name == spec.name))
}

fn includes(wide: &str, narrow: &str) -> bool {
    wide == narrow
        || wide.strip_suffix('*').is_some_and(|start| narrow.starts_with(start) && is_literal(start))
        || wide.strip_prefix('*').is_some_and(|end| narrow.ends_with(end) && is_literal(end))
}
