//! What is known of a call, in the form that rules are matched against.

use std::{
    borrow::Cow,
    path::{Component, Path, PathBuf},
};

use schemas::{
    ActorId,
    access::Access,
    call::Tier,
    perimeter::{Exposure, Labels, Outlet},
    policy::{PastCall, Setting},
    tools::ToolSpec,
};
use serde_json::Value;
use url::Url;

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    pub requester: &'a ActorId,
    pub access: &'a Access,
    pub setting: &'a Setting,
    pub exposure: &'a Exposure,
}

impl<'a> Facts<'a> {
    pub fn of_past(past: &'a PastCall, access: &'a Access) -> Self {
        let PastCall { tool, arguments, requester, setting, exposure, .. } = past;
        Self { tool, arguments, requester, access, setting, exposure }
    }
}

/// A call of a tool that the catalogue has.
pub(super) struct Call<'a> {
    pub(super) facts: Facts<'a>,
    pub(super) spec: &'a ToolSpec,
    pub(super) tier: Tier,
    pub(super) directory: &'a str,
    /// The session's, and those of what the call itself could read and send.
    pub(super) labels: Labels,
}

/// Where a call can send what it is given.
pub(super) enum Reach {
    Nowhere,
    Host(String),
    Anywhere,
}

impl Call<'_> {
    /// One spelling for each path and URL, so that `./a/../b` meets the rules for `b`.
    pub(super) fn spelled<'t>(&self, name: &str, text: &'t str) -> Cow<'t, str> {
        match (name, &self.spec.sends) {
            ("path", Outlet::Connections { .. }) => lexical("/", text).to_string_lossy().into_owned().into(),
            ("path", _) => {
                let path = lexical(self.directory, text);
                let shown = path.strip_prefix(self.directory).unwrap_or(&path).to_string_lossy();
                if shown.is_empty() { ".".into() } else { shown.into_owned().into() }
            }
            ("url", _) => Url::parse(text).map_or(text.into(), |mut url| {
                let host = url.domain().map(guard::host_name);
                let _ = host.map(|host| url.set_host(Some(&host)));
                String::from(url).into()
            }),
            _ => text.into(),
        }
    }

    /// An argument as texts: a list's items, or its one value.
    pub(super) fn texts(&self, name: &str) -> Vec<Cow<'_, str>> {
        let values = match self.facts.arguments.get(name) {
            None | Some(Value::Null) => &[],
            Some(Value::Array(items)) => items.as_slice(),
            Some(one) => std::slice::from_ref(one),
        };
        values
            .iter()
            .map(|value| value.as_str().map_or_else(|| value.to_string().into(), |text| self.spelled(name, text)))
            .collect()
    }

    /// A destination that cannot be made out counts as any.
    pub(super) fn reach(&self) -> Reach {
        let arguments = self.facts.arguments;
        let host = match &self.spec.sends {
            Outlet::Nowhere => return Reach::Nowhere,
            Outlet::Network if arguments["network"] != true => return Reach::Nowhere,
            Outlet::Network | Outlet::Anywhere => None,
            Outlet::Url => arguments["url"].as_str().and_then(|url| Some(Url::parse(url).ok()?.host_str()?.to_owned())),
            Outlet::Host { host } => Some(host.clone()),
            Outlet::Connections { hosts } => arguments["connection"].as_str().and_then(|name| hosts.get(name)).cloned(),
        };
        host.map_or(Reach::Anywhere, |host| Reach::Host(guard::host_name(&host)))
    }
}

fn lexical(directory: &str, spelled: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for component in Path::new(directory).join(spelled).components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            other => path.push(other),
        }
    }
    path
}
