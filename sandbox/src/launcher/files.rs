//! Landlock: a second wall around files, which holds even if a mount shows more than it should.

use std::path::PathBuf;

use anyhow::{Context as _, ensure};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible as _, Ruleset, RulesetAttr as _,
    RulesetCreatedAttr as _, RulesetStatus, Scope, path_beneath_rules,
};

/// An older kernel enforces the part that it knows.
const NEWEST: ABI = ABI::V9;

pub(super) const REMEDY: &str = "Use a kernel with CONFIG_SECURITY_LANDLOCK, and add `landlock` to its `lsm=` boot \
    parameter. In a container, let the seccomp profile pass the landlock_* calls.";

#[derive(Debug, Clone, Copy)]
pub(super) enum Grant {
    List,
    Read,
    Write,
    Devices,
}

impl Grant {
    /// None has `ResolveUnix`, so a socket that a process outside has put in a root cannot be connected to.
    fn rights(self) -> BitFlags<AccessFs> {
        match self {
            Self::List => AccessFs::ReadDir.into(),
            Self::Read => AccessFs::Execute | AccessFs::ReadFile | AccessFs::ReadDir,
            Self::Write => {
                AccessFs::from_all(NEWEST)
                    & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix)
            }
            Self::Devices => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
        }
    }
}

pub(super) fn probe() -> anyhow::Result<()> {
    let oldest = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Execute);
    oldest.and_then(Ruleset::create).map(drop).ok().context("the kernel does not offer Landlock")
}

pub(super) fn restrict(grants: &[(PathBuf, Grant)]) -> anyhow::Result<()> {
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?;
    let rules = grants.iter().flat_map(|(path, grant)| path_beneath_rules([path], grant.rights()));
    let status = ruleset.create()?.add_rules(rules)?.restrict_self()?;
    ensure!(status.ruleset != RulesetStatus::NotEnforced, "the kernel did not enforce it");
    Ok(())
}
