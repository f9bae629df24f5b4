//! `chancery service install`: a systemd unit that runs `up`.

use std::path::{self, Path, PathBuf};

use anstream::{print, println};
use anyhow::{Context as _, ensure};
use kit::config::Config;
use nix::unistd::{Uid, User};

use crate::data_dir::DataDir;

const NAME: &str = "chancery.service";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a systemd unit for this binary and data directory: the system's as root, and otherwise your own
    Install {
        /// The configuration file [default: config.toml in the data directory, if it exists]
        #[arg(long, env = "CHANCERY_CONFIG", value_name = "FILE")]
        config: Option<PathBuf>,
        /// Write the system's unit, to run as this account
        #[arg(long, value_name = "NAME")]
        run_as: Option<String>,
        /// Print the unit, and write nothing
        #[arg(long)]
        print: bool,
    },
}

pub(crate) fn run(Command::Install { config, run_as, print }: Command, data: &DataDir) -> anyhow::Result<()> {
    let config = config.map(path::absolute).transpose()?;
    Config::load(config.as_deref(), data.root())?;
    ensure!(run_as.is_some() || !Uid::effective().is_root(), "name the account that it runs as with --run-as");
    let mut data = data.root().to_owned();
    if let Some(name) = &run_as {
        let account = User::from_name(name)?;
        let account = account
            .with_context(|| format!("there is no account {name:?}; `useradd --system --create-home` makes one"))?;
        // The default is in a home directory, and it is theirs that is meant.
        if data == crate::default_data_dir() {
            data = account.dir.join(".local/share/chancery");
        }
    }
    let unit = unit(&std::env::current_exe()?, &data, config.as_deref(), run_as.as_deref())?;
    if print {
        print!("{unit}");
        return Ok(());
    }
    let own = || {
        directories::BaseDirs::new()
            .map(|dirs| dirs.config_dir().join("systemd/user"))
            .context("there is no home directory")
    };
    let (folder, flag) = if run_as.is_some() { ("/etc/systemd/system".into(), "") } else { (own()?, " --user") };
    let file = folder.join(NAME);
    let written = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, unit));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    println!("Wrote {}. Next:", file.display());
    match run_as {
        Some(name) => println!("  make sure that {name} owns {}, or may create it", data.display()),
        None => println!("  loginctl enable-linger    # so that it runs while you are signed out"),
    }
    println!("  systemctl{flag} daemon-reload\n  systemctl{flag} enable --now chancery");
    println!("It has no keychain and none of this shell's variables: keep keys with `chancery secret set --file`.");
    Ok(())
}

fn unit(program: &Path, data: &Path, config: Option<&Path>, user: Option<&str>) -> anyhow::Result<String> {
    let config = config.map(quoted).transpose()?.map(|file| format!(" --config {file}")).unwrap_or_default();
    let (program, data) = (quoted(program)?, quoted(data)?);
    let (user, target) = user.map_or((String::new(), "default"), |name| (format!("User={name}\n"), "multi-user"));
    Ok(format!(
        "[Unit]
Description=Chancery
Wants=network-online.target
After=network-online.target

[Service]
{user}ExecStart={program} up --no-sign-in-link --data {data}{config}
# Only `up` is signalled, so that it can stop its children in order.
KillMode=mixed
TimeoutStopSec=35
Restart=on-failure
# The sandbox gives each command a cgroup of its own, and one that runs out of memory must not end the service.
Delegate=yes
DelegateSubgroup=main
OOMPolicy=continue
LimitNOFILE=65536

[Install]
WantedBy={target}.target
"
    ))
}

/// One word of a command line, in which systemd expands nothing.
fn quoted(path: &Path) -> anyhow::Result<String> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    let text = text.with_context(|| format!("a unit cannot name {path:?}"))?;
    Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%").replace('$', "$$")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_and_one_line() {
        assert_eq!(quoted(r#"/a b/"50%"/$HOME\"#.as_ref()).unwrap(), r#""/a b/\"50%%\"/$$HOME\\""#);
        assert!(quoted("/a\nUser=root".as_ref()).is_err());
    }
}
