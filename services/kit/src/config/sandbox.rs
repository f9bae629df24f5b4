//! The `[sandbox]` section: what one command may use, and which layers of confinement it may go without.

use std::{fmt, num::NonZeroU32, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub memory_megabytes: NonZeroU32,
    /// 100 is one core.
    pub cpu_percent: NonZeroU32,
    /// Threads count too.
    pub processes: NonZeroU32,
    pub scratch_megabytes: NonZeroU32,
    pub output_megabytes: NonZeroU32,
    /// Shown in place of the host's system directories.
    pub rootfs: Option<PathBuf>,
    /// Further paths of the host that commands may read.
    pub read_only: Vec<PathBuf>,
    /// Where each command's cgroup is made, as `/proc/self/cgroup` names it. A relative path starts at ours.
    pub cgroup: Option<PathBuf>,
    /// Layers that a command may run without, on a host that withholds them.
    #[serde(deserialize_with = "dispensable")]
    pub allow_missing: Vec<Layer>,
    /// The folder that `chancery sandbox build` fills, in place of one in the user's cache.
    pub environment: Option<PathBuf>,
    /// The agents whose `shell` calls may ask for the network.
    pub network_agents: Vec<String>,
}

fn dispensable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Layer>, D::Error> {
    let layers = Vec::deserialize(deserializer)?;
    match layers.iter().find(|layer| !matches!(layer, Layer::Cgroup | Layer::Landlock | Layer::Seccomp)) {
        Some(needed) => Err(de::Error::custom(format!(
            "no command runs without `{needed}`; `allow_missing` takes `cgroup`, `landlock` and `seccomp`"
        ))),
        None => Ok(layers),
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            memory_megabytes: positive!(1024),
            cpu_percent: positive!(200),
            processes: positive!(256),
            scratch_megabytes: positive!(256),
            output_megabytes: positive!(8),
            rootfs: None,
            read_only: Vec::new(),
            cgroup: None,
            allow_missing: Vec::new(),
            environment: None,
            network_agents: Vec::new(),
        }
    }
}

/// One kind of confinement. Receipts hold these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// User, mount, PID, IPC and UTS.
    Namespaces,
    NetworkNamespace,
    Cgroup,
    /// Resource limits, standing in for a cgroup.
    Rlimits,
    Landlock,
    Seccomp,
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
