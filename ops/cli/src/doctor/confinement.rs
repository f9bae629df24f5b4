//! The sandbox, checked by running a command in it as `shell` would.

use kit::config::Config;
use sandbox::{Environment, Layer, Report, Sandbox, Settings, Withheld};
use tokio_util::sync::CancellationToken;

use super::{Finding, Status};
use crate::{data_dir::DataDir, sandbox_run};

pub(super) async fn check(config: &Config, data: &DataDir) -> Vec<Finding> {
    let sandbox = Sandbox::new(Settings::of(config, data.root()));
    let job = sandbox_run::job(config, vec!["true".into()]);
    let Report { withheld, outcome } = match sandbox.examine(job, &CancellationToken::new()).await {
        Ok(report) => report,
        Err(error) => return vec![Finding::new("sandbox", Status::Failed, format!("{error:#}"))],
    };
    let mut findings = vec![match outcome {
        Ok(ran) if ran.succeeded() => {
            Finding::new("sandbox", Status::Ok, format!("commands run under {}", ran.confinement().join(", ")))
        }
        Ok(ran) => {
            let cause = ran.stopped.map_or_else(|| ran.exit.to_string(), |stop| stop.to_string());
            Finding::new("sandbox", Status::Failed, format!("`true` failed: {cause}"))
        }
        Err(_) if withheld.iter().any(|layer| !layer.tolerated) => {
            Finding::new("sandbox", Status::Failed, "no command can run until this host gives the layers below")
        }
        Err(cause) => Finding::new("sandbox", Status::Failed, cause),
    }];
    findings.extend(withheld.into_iter().map(missing_layer));
    findings.push(environment(config));
    findings
}

fn missing_layer(Withheld { layer, cause, remedy, tolerated }: Withheld) -> Finding {
    let finding = |status, detail| Finding::new(format!("sandbox.{layer}"), status, detail);
    match (tolerated, layer) {
        (true, Layer::Cgroup) => finding(Status::Warning, format!("{cause}; resource limits stand in")).remedy(remedy),
        (true, _) => finding(Status::Warning, format!("{cause}; commands run without it")).remedy(remedy),
        (false, Layer::Namespaces) => finding(Status::Failed, cause).remedy(remedy),
        (false, _) => finding(Status::Failed, cause)
            .remedy(format!("{remedy} To run commands without it, add \"{layer}\" to `sandbox.allow_missing`.")),
    }
}

fn environment(config: &Config) -> Finding {
    let finding = |status, detail: &str| Finding::new("sandbox.environment", status, detail);
    let advice = "Run `chancery sandbox build`.";
    match Environment::of(config) {
        Ok(built) if built.is_current() => finding(Status::Ok, &built.path().to_string_lossy()),
        Ok(old) if old.is_built() => finding(Status::Warning, "it was built by another release").remedy(advice),
        Ok(_) => finding(Status::Warning, "not built, so commands have only the system's programs").remedy(advice),
        Err(error) => finding(Status::Warning, &format!("{error:#}")),
    }
}
