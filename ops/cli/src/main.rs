//! The one binary: the supervisor, each service, and the command line of their users.

mod backup;
mod bar;
mod client;
mod cluster;
mod data_dir;
mod doctor;
mod endpoint;
mod examples;
mod init;
mod json_file;
mod manual;
mod nats;
mod owner;
mod ports;
mod process;
mod rotate;
mod sandbox_build;
mod sandbox_run;
mod secret_command;
mod secrets;
mod serve;
mod settings;
mod snapshot;
mod status;
mod tls;
mod unit;
mod up;
mod verify;

use std::{io, num::NonZero, path::PathBuf, process::ExitCode};

use anstream::{eprintln, println};
use clap::{CommandFactory as _, FromArgMatches as _, Parser};
use tokio::runtime::{Builder, Runtime};

use crate::data_dir::DataDir;

/// It serves SQLite too. With the C library's allocator, a turn takes a tenth more processor time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A self-hosted runtime for AI agents that act on real systems
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Choose a model, test its key and write the configuration
    Init(init::Args),
    /// Run NATS and every service in the foreground, and restart any that fails
    Up(up::Args),
    #[command(flatten)]
    Client(Box<client::Command>),
    /// List the live processes
    Status(status::Args),
    /// Run one service
    Serve(serve::Args),
    /// Keep providers' and services' keys on this host
    #[command(subcommand)]
    Secret(secret_command::Command),
    /// Set up a cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Replace a lost or leaked owner key
    #[command(subcommand)]
    Owner(owner::Command),
    /// Copy an installation, running or not, into one file
    Backup(backup::BackupArgs),
    /// Fill an empty data directory, or a new cluster, from a backup
    Restore(backup::RestoreArgs),
    /// Move an installation from one machine to the cluster that --data names
    Migrate(backup::MigrateArgs),
    /// Run Chancery under systemd
    #[command(subcommand)]
    Service(unit::Command),
    /// Check the host, the installation and each model, and say how to mend what is wrong
    Doctor(doctor::Args),
    /// Equip the sandbox, or try a command in it
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// Get nats-server unless a suitable one is installed, and print its path
    FetchNats,
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for every command
    Man {
        /// The folder for all of them, such as ~/.local/share/man/man1
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
}

#[derive(clap::Subcommand)]
enum SandboxCommand {
    /// Install pinned Python, Node and data, chart, PDF and Office libraries, and print their folder
    Build(sandbox_build::Args),
    /// Run a program as the agent's `shell` would, with no approval and no receipt
    Run(sandbox_run::Args),
}

/// The installation that a command is about.
#[derive(clap::Args)]
#[command(next_help_heading = "Installation")]
pub(crate) struct Target {
    /// The data directory of a local installation
    #[arg(long, global = true, env = "CHANCERY_DATA", value_name = "DIR", default_value_os_t = default_data_dir())]
    pub(crate) data: PathBuf,
    /// The address of a remote installation
    #[arg(long, global = true, env = "CHANCERY_URL")]
    pub(crate) url: Option<String>,
    /// An API key, in place of the local owner's
    #[arg(long, global = true, env = "CHANCERY_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// The authority, in PEM, that signed a remote installation's certificate [default: the system's]
    #[arg(long, global = true, env = "CHANCERY_CA_FILE", value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
}

impl Target {
    /// Acting on the local installation would surprise someone who has named a remote one.
    fn on_this_host(&self) -> anyhow::Result<DataDir> {
        let refusal = "this works on the host's own files: name them with --data, and leave out --url and CHANCERY_URL";
        anyhow::ensure!(self.url.is_none(), refusal);
        DataDir::new(&self.data)
    }
}

fn default_data_dir() -> PathBuf {
    directories::BaseDirs::new().map_or_else(|| ".chancery".into(), |dirs| dirs.data_dir().join("chancery"))
}

fn main() -> ExitCode {
    if let Some(code) = sandbox::launcher_main() {
        return code;
    }
    if std::env::args_os().skip(1).eq([sandbox::lua::ARGUMENT]) {
        sandbox::lua::serve();
    }
    if std::env::args_os().skip(1).eq([documents::READ_DOCUMENT]) {
        return documents::read_document().unwrap_or_else(|error| report(&error));
    }
    install_tls();
    let Cli { command, target } = Cli::try_parse().unwrap_or_else(|_| {
        // Help comes as an error.
        let matches = examples::added_to(Cli::command()).get_matches();
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    });
    kit::logging::init();
    let outcome = runtime(&command).map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(run(command, &target));
        // A thread that is reading the terminal would hold an ordinary shutdown for ever.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| report(&error))
}

/// Left to choose, rustls panics when a dependency links a second provider.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
fn install_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Each service is a process of its own, so on a small machine more threads only add hand-overs. `up` needs its
/// tasks on the main thread, to which its children are tied.
fn runtime(command: &Command) -> io::Result<Runtime> {
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    match command {
        Command::Serve(_) if cores() > 2 => {
            Builder::new_multi_thread().worker_threads(cores().min(4)).enable_all().build()
        }
        _ => Builder::new_current_thread().enable_all().build(),
    }
}

async fn run(command: Command, target: &Target) -> anyhow::Result<ExitCode> {
    kit::config::StoredSecrets::of(&target.data).use_as_variables();
    match command {
        Command::Init(args) => init::run(args, target).await?,
        Command::Up(args) => up::run(args, DataDir::new(&target.data)?).await?,
        Command::Client(command) => return client::run(*command, target).await,
        Command::Status(args) => status::run(args, target).await?,
        Command::Serve(args) => serve::run(args, &DataDir::new(&target.data)?).await?,
        Command::Secret(command) => secret_command::run(command, &target.on_this_host()?)?,
        Command::Cluster(command) => cluster::run(command, &target.on_this_host()?).await?,
        Command::Owner(command) => owner::run(command, &target.on_this_host()?).await?,
        Command::Doctor(args) => return doctor::run(args, &target.on_this_host()?).await,
        Command::Sandbox(SandboxCommand::Build(args)) => sandbox_build::run(args, &target.on_this_host()?).await?,
        Command::Sandbox(SandboxCommand::Run(args)) => return sandbox_run::run(args, &target.on_this_host()?).await,
        Command::Backup(args) => backup::backup(args, &target.on_this_host()?).await?,
        Command::Restore(args) => backup::restore(args, &target.on_this_host()?).await?,
        Command::Migrate(args) => backup::migrate(args, &target.on_this_host()?).await?,
        Command::Service(command) => unit::run(command, &target.on_this_host()?)?,
        Command::Completions { shell } => manual::print_completions(shell, Cli::command())?,
        Command::Man { to } => manual::write_pages(to.as_deref(), examples::added_to(Cli::command()))?,
        Command::FetchNats => println!("{}", nats::fetch_unless_found().await?.path.display()),
    }
    Ok(ExitCode::SUCCESS)
}

fn report(error: &anyhow::Error) -> ExitCode {
    // A reader such as `head` has all that it wanted.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("chancery: {}", format!("{error:#}").replace(char::is_control, " "));
    ExitCode::FAILURE
}
