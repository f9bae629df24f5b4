//! `chancery receipts verify`: checks an export offline, against keys and checkpoints that the auditor holds.

use std::{
    fs::File,
    io::{BufReader, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use indicatif::ProgressBarIter;
use receipts::verify::{Cause, Fault, Pins, Sliced, Trust, Verified, verify};
use schemas::text::{escape_controls, preview};

use crate::client::count;

#[derive(Debug, clap::Args)]
#[command(after_help = "Exits 0 verified, 1 invalid, 2 usage, 5 unknown key, 6 compromised key.")]
pub(crate) struct Args {
    /// What `chancery receipts export` or `prove` printed
    file: PathBuf,
    /// The keys to trust, as `chancery receipts keys` prints them
    #[arg(long, value_name = "KEYS")]
    trust: PathBuf,
    /// An earlier export, checkpoint lines from one, or the installation's checkpoints, which FILE must still agree with. May be repeated
    #[arg(long, value_name = "EARLIER")]
    checkpoint: Vec<PathBuf>,
}

pub(crate) fn run(args: &Args) -> ExitCode {
    match check(args) {
        Ok(verified) => {
            // The exit code is the verdict, whether or not anyone reads the summary.
            let _ = writeln!(std::io::stdout(), "{}", summary(&verified, !args.checkpoint.is_empty()));
            ExitCode::SUCCESS
        }
        Err((file, fault)) => {
            let (verdict, code) = match fault.cause {
                Cause::Invalid => ("invalid", 1),
                Cause::Unusable => ("error", 2),
                Cause::UnknownKey => ("unknown key", 5),
                Cause::CompromisedKey => ("compromised key", 6),
            };
            // The fault may quote the file, which must not be able to print a verdict of its own.
            let fault = escape_controls(&preview(&fault.to_string(), 500)).replace('\n', "\\n");
            eprintln!("{verdict}: {}: {fault}", file.display());
            ExitCode::from(code)
        }
    }
}

fn check(args: &Args) -> Result<Verified, (&Path, Fault)> {
    let trust = read(&args.trust, |keys| Trust::parse(&std::io::read_to_string(keys).map_err(unreadable)?))?;
    let mut pins = Pins::default();
    for earlier in &args.checkpoint {
        read(earlier, |lines| pins.add(lines, &trust))?;
    }
    read(&args.file, |export| verify(export, &trust, &pins))
}

/// On a terminal, a bar shows how far the reading has come.
fn read<T>(
    path: &Path,
    take: impl FnOnce(BufReader<ProgressBarIter<File>>) -> Result<T, Fault>,
) -> Result<T, (&Path, Fault)> {
    let open = || {
        let file = File::open(path)?;
        let bar = crate::bar::of_bytes(file.metadata()?.len());
        Ok(BufReader::with_capacity(1 << 20, bar.wrap_read(file)))
    };
    open().map_err(unreadable).and_then(take).map_err(|fault| (path, fault))
}

fn unreadable(error: std::io::Error) -> Fault {
    Fault::unusable(format!("it cannot be read: {error}"))
}

fn summary(verified: &Verified, has_checkpoint: bool) -> String {
    let Verified { org, only, receipts, chains, sealed_at, slice } = verified;
    if let Some(Sliced { selection, calls, disclosed }) = slice {
        let (receipts, selection) = (count(*receipts, "receipt"), escape_controls(&selection.to_string()));
        let (within, calls) =
            (only.iter().map(|chain| format!(" in {chain}")).collect::<String>(), count(*calls as u64, "call"));
        let content = if *disclosed > 0 { format!("; it discloses {disclosed} of {calls}") } else { String::new() };
        return format!(
            "verified: a slice of {receipts}, all that the organisation {org} had{within} for {selection} at {sealed_at}{content}"
        );
    }
    let scope = match only {
        Some(chain) => format!("{chain} alone, of the organisation {org}"),
        None => format!("{}, all that the organisation {org} had", count(*chains as u64, "chain")),
    };
    let earlier = if has_checkpoint { "; it agrees with the earlier checkpoints" } else { "" };
    format!("verified: {} in {scope}, sealed at {sealed_at}{earlier}", count(*receipts, "receipt"))
}
