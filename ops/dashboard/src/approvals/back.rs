//! Where a form returns to.

use std::fmt;

use serde::Deserialize;

/// A path within the dashboard. Anything else stands for the list of approvals.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "String")]
pub(super) struct Back(String);

impl Default for Back {
    fn default() -> Self {
        Self("approvals".into())
    }
}

impl From<String> for Back {
    fn from(address: String) -> Self {
        let path = address.split(['?', '#']).next().unwrap_or_default();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_/".contains(&byte);
        let is_within = path == "./" || (!path.is_empty() && !path.starts_with('/') && path.bytes().all(is_plain));
        if is_within && address.bytes().all(|byte| byte.is_ascii_graphic()) { Self(address) } else { Self::default() }
    }
}

impl Back {
    /// `path`, which is to return here in its turn.
    pub(super) fn after(&self, path: &str) -> String {
        url::form_urlencoded::Serializer::for_suffix(format!("{path}?"), path.len() + 1)
            .append_pair("back", &self.0)
            .finish()
    }
}

impl fmt::Display for Back {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_within_the_dashboard_is_returned_to() {
        let back = |address: &str| Back::from(address.to_owned()).to_string();
        for within in ["./", "chat/ses_1", "tasks?status=failed&q=a:b#top"] {
            assert_eq!(back(within), within);
        }
        for other in
            ["", "/v1", "//a.test", "\\a.test", "https://a.test", "javascript:x", "../x", "a/%2e%2e", "a?\r\nb"]
        {
            assert_eq!(back(other), "approvals", "{other:?}");
        }
    }
}
