//! `chancery doctor`: whether this host gives Chancery what it needs, and how to get what it lacks.
//! Each subject is a module with a `check` that returns its findings.

mod confinement;
mod host;
mod installation;
mod models;

use std::{path::PathBuf, process::ExitCode};

use anstream::println;
use kit::config::Config;
use serde::Serialize;

use crate::{client::screen, data_dir::DataDir, snapshot};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration file [default: the running installation's]
    #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    /// It works, but less well than it could.
    Warning,
    Failed,
}

impl Finding {
    fn new(check: impl Into<String>, status: Status, detail: impl Into<String>) -> Self {
        Self { check: check.into(), status, detail: detail.into(), remedy: None }
    }

    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

async fn examine(config: &Config, data: &DataDir) -> Vec<Finding> {
    let mut findings = Vec::from(host::check(config, data));
    findings.extend(installation::check(data).await);
    findings.extend(confinement::check(config, data).await);
    findings.extend(models::check(config).await);
    findings
}

pub(crate) async fn run(args: Args, data: &DataDir) -> anyhow::Result<ExitCode> {
    let findings = examine(&snapshot::config_in_force(args.config.as_deref(), data)?, data).await;
    if args.json {
        screen::print_json(&findings)?;
    } else {
        print(&findings);
    }
    let has_failed = findings.iter().any(|finding| finding.status == Status::Failed);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(findings: &[Finding]) {
    let width = findings.iter().map(|finding| finding.check.len()).max().unwrap_or_default();
    for Finding { check, status, detail, remedy } in findings {
        let status = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
        };
        println!("{status:<8} {check:<width$}  {detail}");
        if let Some(remedy) = remedy {
            println!("{:<8} {remedy}", "");
        }
    }
}
