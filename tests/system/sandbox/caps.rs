//! Each cap, exceeded by a bounded amount.

use std::fs;

use chancery_tests::until;

use super::Shell;

pub(super) async fn each_cap_is_named(shell: &Shell) {
    let cases = [
        ("python3 -c 'held = b\"x\" * (300 << 20)'", "memory limit of 192 MB"),
        (
            "python3 -c 'import os; [os.posix_spawnp(\"sleep\", [\"sleep\", \"99\"], {}) for _ in range(40)]'",
            "limit of 24 processes",
        ),
        ("head -c 9M /dev/zero > /tmp/big", "which holds 8 MB"),
        ("head -c 9M /dev/zero > /dev/shm/big", "which holds 8 MB"),
        ("yes | head -c 2M; sleep 99", "output limit of 1 MB"),
    ];
    for (command, message) in cases {
        shell.check(command, &[message]).await;
    }
}

pub(super) async fn cpu_is_capped(shell: &Shell, has_cgroup: bool) {
    if !has_cgroup {
        // Half a core for the 100 s that a command may take, which the second command lowers to spare the test.
        shell.check("echo seconds: $(ulimit -t)", &["seconds: 51\n"]).await;
        shell.check("ulimit -St 1; while :; do :; done", &["used up its CPU time"]).await;
        return;
    }
    let (task, processes) = shell.begin("", "while :; do :; done").await;
    let [_, cpu, _] = processes[2].cgroups();
    let times_throttled = || {
        let counters = fs::read_to_string(cpu.join("cpu.stat")).unwrap();
        counters.lines().find_map(|line| line.strip_prefix("nr_throttled ")?.parse::<u32>().ok()).unwrap()
    };
    until("the loop to be held to half a core", || times_throttled() > 0).await;
    shell.chancery.cancel(&task).await;
    until("the loop to end", || !processes[0].is_alive()).await;
}
