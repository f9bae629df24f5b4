//! Where traces go. The standard `OTEL_*` variables override these keys.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use url::Url;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    /// A collector that takes OTLP over HTTP. Without one, no span is recorded.
    #[serde(deserialize_with = "collector")]
    pub endpoint: Option<Url>,
    /// The share of traces to record, among those that no caller has decided on. By default, all.
    #[serde(deserialize_with = "share")]
    pub sample_ratio: Option<f64>,
    /// Puts prompts, replies, and tools' arguments and results on spans.
    pub capture_content: bool,
}

fn collector<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    let Some(text) = Option::<String>::deserialize(from)? else { return Ok(None) };
    match Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
        None => Err(Error::custom("`endpoint` must be an HTTP address, such as \"http://localhost:4318\"")),
        Some(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(Error::custom("`endpoint` must hold no credentials; put them in OTEL_EXPORTER_OTLP_HEADERS"))
        }
        url => Ok(url),
    }
}

fn share<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match Option::deserialize(from)? {
        Some(ratio) if !(0.0..=1.0).contains(&ratio) => Err(Error::custom("`sample_ratio` must be from 0 to 1")),
        ratio => Ok(ratio),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_names_its_remedy_and_no_secret() {
        for (text, remedy) in [
            ("endpoint = 'localhost:4318'", "must be an HTTP address"),
            ("endpoint = 'https://me:hunter2@localhost'", "OTEL_EXPORTER_OTLP_HEADERS"),
            ("sample_ratio = 10", "from 0 to 1"),
            ("sample_ratio = nan", "from 0 to 1"),
        ] {
            let error = toml::from_str::<Telemetry>(text).unwrap_err();
            assert!(error.message().contains(remedy) && !error.message().contains("hunter2"), "{error}");
        }
        assert_eq!(toml::from_str::<Telemetry>("sample_ratio = 1").unwrap().sample_ratio, Some(1.0));
    }
}
