//! The run happens in network, mount, IPC and process namespaces of its own. When its first process ends, for whatever
//! reason, the kernel ends the others and takes their network down. The host's own network is never touched.

use std::{
    env, fs,
    io::stdin,
    os::unix::fs::PermissionsExt,
    process::{ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use tempfile::TempDir;
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

/// Runs this program again, enclosed, with a temporary folder of its own. Returns once all of its processes are gone.
pub(crate) async fn run_enclosed(time_limit: Duration) -> anyhow::Result<ExitCode> {
    ensure!(nix::unistd::geteuid().is_root(), "making network namespaces needs root: run `make chaos SUDO=sudo`");
    for (program, package) in [("unshare", "util-linux"), ("nsenter", "util-linux"), ("ip", "iproute2")] {
        which::which(program).with_context(|| format!("`{program}` is missing: install {package}"))?;
    }
    // The enclosure has no way out, so whatever must be downloaded is downloaded now.
    chancery_tests::program("initdb", "postgresql");
    chancery_tests::nats_server();
    let (mut interrupt, mut terminate, mut hang_up) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let home = TempDir::with_prefix("chancery-chaos-")?;
    // PostgreSQL runs as another user.
    fs::set_permissions(&home, fs::Permissions::from_mode(0o711))?;
    let mut command = Command::new("unshare");
    command.args(["--net", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    command.arg(env::current_exe()?).args(env::args_os().skip(1)).arg("--enclosed").env("TMPDIR", home.path());
    // A group of its own keeps Ctrl-C from reaching the servers before this process has heard it.
    let mut child = command.stdin(Stdio::piped()).process_group(0).spawn()?;
    let lifeline = child.stdin.take();
    let interrupted = async {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hang_up.recv() => {} }
    };
    let (verdict, has_failed) = tokio::select! {
        status = child.wait() => if status?.success() { ("passed", false) } else { ("FAILED", true) },
        () = tokio::time::sleep(time_limit) => ("FAILED: it outlasted --time-limit", true),
        () = interrupted => ("interrupted", false),
    };
    drop(lifeline);
    let status = child.wait().await?;
    println!("{verdict}");
    if has_failed {
        println!("logs, stores and files are kept in {}", home.keep().display());
    }
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The enclosed side. It ends when its standard input does, so it cannot outlive its parent, even after SIGKILL.
pub(crate) async fn move_in() -> anyhow::Result<()> {
    ensure!(std::process::id() == 1, "--enclosed is only for this program's own use");
    std::thread::spawn(|| {
        let _ = stdin().read_line(&mut String::new());
        std::process::exit(1);
    });
    // `ip` names its namespaces there.
    chancery_tests::run(Command::new("mount").args(["-t", "tmpfs", "chaos", "/run"]), b"").await.ok();
    Ok(())
}
