//! `chancery policy`.

mod trials;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use reqwest::Method;
use schemas::{
    PolicyName,
    policy::{MAX_POLICY_BYTES, PolicyDraft, PolicyRow, PolicyWarning, SavedPolicy},
    text::escape_controls,
};

use super::{
    Format,
    api::Api,
    screen::{self, WAITING, line, paint},
    table::{self, Cell},
    text_file,
};

pub(crate) type Args = super::Actions<Action>;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// List the policies in force
    List,
    /// Print a policy as a file
    Show {
        name: PolicyName,
        /// [default: the one in force]
        version: Option<u32>,
    },
    /// Put a file in force, as a policy's next version
    Save(Source),
    /// Take a policy out of force. Its versions are kept
    Remove { name: PolicyName },
    /// List a policy's versions
    Versions { name: PolicyName },
    /// Say which rules decide a call, and why
    Explain(trials::Explain),
    /// Replay past calls under a file, and list those that it would decide otherwise
    Simulate(trials::Simulate),
    /// Print narrow rules for the calls that people always approve
    Suggest,
    /// Pass a text through the DLP rules
    Dlp(trials::Dlp),
}

#[derive(clap::Args)]
pub(crate) struct Source {
    /// A TOML file with a `kind` and a `scope`
    file: PathBuf,
    /// The policy's name [default: the file's, without its extension]
    #[arg(long)]
    name: Option<PolicyName>,
}

impl Source {
    fn read(self) -> Result<(PolicyName, PolicyDraft)> {
        let draft = read_draft(&self.file)?;
        let from_file = || self.file.file_stem().unwrap_or_default().to_string_lossy().parse();
        Ok((self.name.map_or_else(from_file, Ok).context("name the policy with --name")?, draft))
    }
}

fn read_draft(file: &Path) -> Result<PolicyDraft> {
    let text = text_file::read(file, MAX_POLICY_BYTES + 4)?;
    PolicyDraft::from_toml(&text).with_context(|| file.display().to_string())
}

pub(super) async fn run(Args { action, format }: Args, api: &Api) -> Result<()> {
    let path = |name: &PolicyName| format!("/v1/policies/{name}");
    let versions = async |name: &PolicyName| api.list::<PolicyRow>(&(path(name) + "/versions"), &[], None).await;
    match action.unwrap_or(Action::List) {
        Action::List => print_rows(&api.list("/v1/policies", &[], None).await?, format),
        Action::Versions { ref name } => print_rows(&versions(name).await?, format),
        Action::Show { ref name, version } => {
            let row: PolicyRow = match version {
                None => api.get(&path(name)).await?,
                Some(wanted) => {
                    let found = versions(name).await?.into_iter().find(|row| row.version == wanted);
                    found.with_context(|| format!("{name} has no version {wanted}"))?
                }
            };
            format.print(&row, || escape_controls(&row.draft.to_toml()))
        }
        Action::Save(source) => {
            let (name, draft) = source.read()?;
            let saved: SavedPolicy = api.send(Method::PUT, &path(&name), &draft).await?;
            warn(&saved.warnings);
            format.print(&saved, || {
                format!("Version {} of {name} is in force for {}\n", saved.policy.version, draft.scope)
            })
        }
        Action::Remove { name } => {
            let row: PolicyRow = api.delete(&path(&name)).await?;
            format.print(&row, || format!("{name} is out of force\n"))
        }
        Action::Explain(call) => trials::explain(call, api, format).await,
        Action::Simulate(trial) => trials::simulate(trial, api, format).await,
        Action::Suggest => trials::suggest(api, format).await,
        Action::Dlp(trial) => trials::dlp(trial, api, format).await,
    }
}

fn warn(warnings: &[PolicyWarning]) {
    for PolicyWarning { kind, message } in warnings {
        screen::tell(&format!("{} ({kind}): {}\n", paint(WAITING, "warning"), line(message)));
    }
}

fn print_rows(rows: &[PolicyRow], format: Format) -> Result<()> {
    table::print(rows, format.json, "No policies.", ["NAME", "VERSION", "KIND", "SCOPE", "SAVED", "BY"], |row| {
        [
            Cell::new(&row.name),
            Cell::number(row.version),
            Cell::new(if row.removed { "(removed)" } else { row.draft.terms.kind() }),
            Cell::new(&row.draft.scope),
            Cell::time(row.created_at),
            Cell::new(&row.author),
        ]
    })
}
