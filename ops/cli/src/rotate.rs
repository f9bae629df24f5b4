//! `chancery receipts rotate`: a new signing key, which `receipts` registers when it next starts.

use anstream::println;
use kit::config::Receipts;
use receipts::signer::{Algorithm, Signer};

use crate::{Target, secret_command::Keeping};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// ed25519, p384 or ml-dsa-87
    #[arg(long, default_value = "ed25519", value_parser = algorithm)]
    algorithm: Algorithm,
    /// Only print the key, for a cluster's CHANCERY_SIGNING_KEY
    #[arg(long, conflicts_with = "file")]
    print: bool,
    #[command(flatten)]
    keeping: Keeping,
}

fn algorithm(name: &str) -> Result<Algorithm, String> {
    name.parse().map_err(|_| format!("choose one of {}", Algorithm::NAMES.join(", ")))
}

pub(crate) fn run(Args { algorithm, print, keeping }: Args, target: &Target) -> anyhow::Result<()> {
    let key = algorithm.generate();
    if print {
        println!("{key}");
        return Ok(());
    }
    let keyid = Signer::parse(&key)?.public_key().keyid;
    keeping.store(Receipts::SIGNING_KEY, &key.into(), &target.on_this_host()?)?;
    println!(
        "The {algorithm} key {keyid} signs from the next `chancery up`. Auditors then need `chancery receipts keys` again."
    );
    Ok(())
}
