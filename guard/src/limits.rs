//! Which models and hosts may be used.

use schemas::{
    patterns::any_matches,
    perimeter::Labels,
    policy::{Limit, PolicyFinding, PolicyTerms, Setting},
};

use crate::{Destination, Guard, denial};

/// The form in which hosts are compared.
pub fn host_name(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase()
}

impl Guard {
    /// What stands between a session with these labels and a model, but for a halt.
    pub fn model(&self, setting: &Setting, name: &str, labels: &Labels) -> Option<PolicyFinding> {
        let forbidden = self.binding(setting).find_map(|(row, terms)| match terms {
            PolicyTerms::Models(limit) if !permits(limit, name) => {
                Some(denial(row.basis(), format!("the policy {} forbids the model {name}", row.name)))
            }
            _ => None,
        });
        let ceilings = || self.ceilings(setting, Destination::Model(name), labels);
        forbidden.or_else(|| ceilings().max_by_key(|finding| finding.decision))
    }

    /// Why a tool may not reach a host. Without one it could reach any, which no limit permits.
    pub fn host(&self, setting: &Setting, host: Option<&str>) -> Option<PolicyFinding> {
        let host = host.map(host_name);
        self.binding(setting).find_map(|(row, terms)| {
            let PolicyTerms::Hosts(limit) = terms else { return None };
            let reason = match &host {
                Some(host) if permits(limit, host) => return None,
                Some(host) => format!("the policy {} forbids the host {host}", row.name),
                None => format!("the policy {} limits hosts, and this call could reach any", row.name),
            };
            Some(denial(row.basis(), reason))
        })
    }
}

fn permits(Limit { allow, deny }: &Limit, name: &str) -> bool {
    allow.as_ref().is_none_or(|allow| any_matches(allow, name)) && !any_matches(deny, name)
}
