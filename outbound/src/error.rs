//! Why there is no response. No message holds a URL's path or query, where a secret can be.

use std::time::Duration;

use crate::Restricted;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the URL {0}")]
    BadUrl(&'static str),
    #[error("{host} is at a {restricted} address, which is out of reach unless the operator lists it in `web.allow`")]
    Refused { host: String, restricted: Restricted },
    #[error("{0}")]
    Forbidden(String),
    #[error("cannot connect to {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("a redirect was not followed: {0}")]
    Redirect(Box<Self>),
    #[error("the server redirected more than {0} times")]
    TooManyRedirects(usize),
    #[error("the response was broken: {0}")]
    Broken(String),
    #[error("the response is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("there was no whole response within {0:?}")]
    TimedOut(Duration),
}

impl Error {
    /// Whether the server may have received the request, and acted on it.
    pub fn may_have_arrived(&self) -> bool {
        !matches!(self, Self::BadUrl(_) | Self::Refused { .. } | Self::Forbidden(_) | Self::Unreachable { .. })
    }
}

/// The innermost cause, which is the one that a person can act on.
pub(crate) fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |&cause| cause.source());
    causes.last().unwrap_or(&error).to_string()
}
