//! The `[telemetry]` section under the `OTEL_*` variables. The SDK reads the rest of them itself.

use anyhow::{Context as _, ensure};
use opentelemetry_sdk::trace::{Config, Sampler, ShouldSample};
use schemas::ServiceName;
use url::Url;

use crate::config::Telemetry;

const TRACES_PATH: &str = "/v1/traces";

pub(super) struct Settings {
    pub(super) endpoint: Url,
    pub(super) service_name: String,
    pub(super) sampler: Box<dyn ShouldSample>,
    pub(super) captures_content: bool,
}

impl Settings {
    /// `None` if nothing is to be exported.
    pub(super) fn resolve(
        config: &Telemetry,
        service: ServiceName,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let variable = |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|set| !set.is_empty());
        let is = |name, word| variable(name).map(|value| value.eq_ignore_ascii_case(word));
        if is("OTEL_SDK_DISABLED", "true") == Some(true) || is("OTEL_TRACES_EXPORTER", "none") == Some(true) {
            return Ok(None);
        }
        let address = |name| {
            let parse = |text: String| Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            variable(name).map(|text| parse(text).with_context(|| format!("{name} is not an HTTP address"))).transpose()
        };
        let endpoint = match address("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")? {
            None => address("OTEL_EXPORTER_OTLP_ENDPOINT")?.or_else(|| config.endpoint.clone()).map(for_traces),
            exact => exact,
        };
        let Some(endpoint) = endpoint else { return Ok(None) };
        let is_grpc = is("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "grpc").or(is("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"));
        ensure!(is_grpc != Some(true), "gRPC is not spoken: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf");
        let sampler = match config.sample_ratio.filter(|_| variable("OTEL_TRACES_SAMPLER").is_none()) {
            Some(ratio) => Sampler::ParentBased(Sampler::TraceIdRatioBased(ratio).into()).into(),
            None => Config::default().sampler,
        };
        // One variable reaches every service, and they must not all take one name.
        let installation = variable("OTEL_SERVICE_NAME").unwrap_or_else(|| "chancery".into());
        let captures_content =
            is("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true").unwrap_or(config.capture_content);
        Ok(Some(Self { endpoint, service_name: format!("{installation}-{service}"), sampler, captures_content }))
    }
}

/// Vendors' manuals give a collector's address with the path as often as without.
fn for_traces(mut collector: Url) -> Url {
    let base = collector.path().trim_end_matches('/').trim_end_matches(TRACES_PATH);
    collector.set_path(&format!("{base}{TRACES_PATH}"));
    collector
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(toml: &str, variables: &[(&str, &str)]) -> anyhow::Result<Option<Settings>> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        Settings::resolve(&toml::from_str(toml).unwrap(), ServiceName::Llm, variable)
    }

    #[test]
    fn variables_override_the_file() {
        let (file, base) = ("endpoint = 'http://file/otlp/'", ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://base"));
        let cases: [(_, &[_], _); 8] = [
            ("", &[], None),
            (file, &[], Some("http://file/otlp/v1/traces")),
            ("endpoint = 'http://file/v1/traces'", &[], Some("http://file/v1/traces")),
            (file, &[("OTEL_EXPORTER_OTLP_ENDPOINT", "")], Some("http://file/otlp/v1/traces")),
            (file, &[base], Some("http://base/v1/traces")),
            (file, &[base, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://exact/in")], Some("http://exact/in")),
            (file, &[("OTEL_SDK_DISABLED", "True")], None),
            (file, &[("OTEL_TRACES_EXPORTER", "none")], None),
        ];
        for (toml, variables, endpoint) in cases {
            let settings = resolve(toml, variables).unwrap();
            assert_eq!(settings.as_ref().map(|settings| settings.endpoint.as_str()), endpoint, "{variables:?}");
        }
        let variables = [base, ("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "false")];
        assert!(!resolve("capture_content = true", &variables).unwrap().unwrap().captures_content);
    }

    #[test]
    fn a_variable_that_cannot_be_followed_is_named() {
        for variable in [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318")] {
            let error = resolve("endpoint = 'http://file'", &[variable]).err().unwrap();
            assert!(error.to_string().contains(variable.0), "{error}");
        }
    }
}
