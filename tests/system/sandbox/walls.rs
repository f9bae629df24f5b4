//! What a command cannot reach.

use std::{
    fs, io,
    net::TcpListener,
    os::{
        linux::net::SocketAddrExt as _,
        unix::{
            fs::PermissionsExt as _,
            net::{SocketAddr, UnixListener},
        },
    },
};

use chancery_tests::Process;

use super::{ALLOW_SHELL, Shell, User};

const UNSEEN: &str = "The sandbox shows only the working folders";
const READ_ONLY: &str = "write only in the working folders and /tmp";
const NO_PRIVILEGES: &str = "The sandbox gives no privileges";

pub(super) async fn it_has_no_privileges(shell: &Shell) {
    let none = ["Inh", "Prm", "Eff", "Bnd", "Amb"].map(|set| format!("Cap{set}:\t0000000000000000\n")).concat();
    let expected = ["uid=1000(agent) gid=1000(agent)", &none, "NoNewPrivs:\t1", "Seccomp:\t2", "open: 0 1 2 3\n"];
    let result = shell.check("id; cat /proc/self/status; env; echo open: $(ls /proc/self/fd)", &expected).await;
    assert!(!result.contains("OPERATORS_SECRET") && !result.contains("CHANCERY"), "{result}");

    let kinds = ["user", "mnt", "pid", "ipc", "net", "uts"];
    let inside = shell.check("readlink /proc/self/ns/*", &kinds).await;
    for ours in kinds.map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).unwrap()) {
        assert!(!inside.contains(ours.to_str().unwrap()), "the command shares {ours:?}");
    }
    shell.check("touch lent && chmod u+s lent", &["Operation not permitted", NO_PRIVILEGES]).await;
    shell.check("ls -L /proc/1/fd/0", &["Permission denied"]).await;
}

pub(super) async fn private_files_are_out_of_sight(shell: &Shell) {
    let chancery = &shell.chancery;
    for file in [chancery.data().join("endpoint.json"), chancery.config_file(), chancery.log_file()] {
        assert!(file.exists());
        shell.check(&format!("cat {}", file.display()), &["No such file", UNSEEN]).await;
    }
    shell.check("ln -s ../data/endpoint.json link && cat link", &["No such file"]).await;
    let listing = shell.check("ls -d /* /etc/*", &["/usr\n", "/etc/passwd\n"]).await;
    for absent in ["/home", "/root", "/var", "/run", "/sys", "/etc/shadow"] {
        assert!(!listing.lines().any(|line| line == absent), "{listing}");
    }
}

pub(super) async fn writes_stay_in_the_roots(shell: &Shell) {
    let beside = shell.chancery.home().join("beside");
    shell.check(&format!("echo x > {}", beside.display()), &["Read-only file system", READ_ONLY]).await;
    assert!(!beside.exists());
    shell.check("mkdir /new", &["Read-only file system", READ_ONLY]).await;
    // Of the mounts at one place, only the last can be reached.
    let writable = r#"awk '{mode[$5] = $6} END {for (at in mode) if (mode[at] ~ /^rw/ && at !~ "^/proc/") print at}' \
        /proc/self/mountinfo | sort | tr '\n' ' '; echo ."#;
    let result = shell.run(writable).await;
    let listed = result.lines().find(|line| line.ends_with(" .")).expect("a list of mounts");
    assert_eq!(listed, format!("/dev/pts /dev/shm /tmp {} .", shell.chancery.root().display()));

    shell.check("echo kept > /tmp/note && cat /tmp/note", &["kept"]).await;
    shell.check("cat /tmp/note", &["No such file"]).await;
}

pub(super) async fn listeners_are_out_of_reach(shell: &Shell) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    shell.check(&format!("echo x > /dev/tcp/127.0.0.1/{port}"), &["refused", "The sandbox has no network"]).await;
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);

    let name = format!("chancery-test-{port}");
    let _listening = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let connect = format!(r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("\0{name}")'"#);
    shell.check(&connect, &["refused"]).await;
}

pub(super) async fn processes_are_out_of_reach(shell: &Shell) {
    let mut sleep = tokio::process::Command::new("sleep");
    if shell.user != User::Own {
        sleep.uid(chancery_tests::NOBODY);
    }
    let bystander = sleep.arg("600").kill_on_drop(true).spawn().unwrap();
    let process = Process::find(bystander.id().unwrap()).unwrap();
    shell.check(&format!("kill {}", process.pid), &["No such process", "only its own processes"]).await;
    assert!(process.is_alive());
    shell.check("echo /proc/[0-9]* end", &["/proc/1 /proc/2 end"]).await;
}

/// Outside the sandbox, each of these succeeds for any user, and changes nothing.
pub(super) async fn system_calls_are_blocked(shell: &Shell) {
    shell.check("unshare --user true", &["Operation not permitted", NO_PRIVILEGES]).await;
    let calls = r#"python3 - <<'END'
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
def report(name, result):
    print(name, errno.errorcode[ctypes.get_errno()] if result < 0 else "ran")
report("unshare", libc.unshare(0))
report("process_vm_readv", libc.process_vm_readv(2, None, 0, None, 0, 0))
report("netlink", libc.socket(16, 3, 15))
report("openat2", libc.syscall(437, -100, b".", bytes(24), 24))
END"#;
    shell.check(calls, &["unshare EPERM", "process_vm_readv EPERM", "netlink EPERM", "openat2 ENOSYS"]).await;
}

#[tokio::test]
async fn private_files_inside_a_root_are_covered_and_cannot_be_moved() {
    let mut shell = Shell::prepare(User::Own).await;
    let home = shell.chancery.home().to_owned();
    fs::create_dir_all(home.join("keys/model")).unwrap();
    fs::write(home.join("keys/model/key"), "sk-private").unwrap();
    let roots = "[tools]\nroots = ['.', 'data/files']\n[models.default]\napi_key_file = 'keys/model/key'";
    shell.chancery.configure(&format!("{roots}\n{ALLOW_SHELL}"));
    shell.start().await;

    for refused in ["cat chancery.toml", "cat keys/model/key", "ls data"] {
        shell.check(refused, &["Permission denied"]).await;
    }
    shell.check("cat data/endpoint.json", &["No such file"]).await;
    shell.check("chmod 777 data keys/model/key 2>&1 | grep -c Read-only", &["2\n"]).await;
    for refused in ["mv keys moved", "mv keys/model keys/moved", "mv data moved", "rm chancery.toml"] {
        shell.check(refused, &["busy"]).await;
    }
    shell.check("echo a > data/files/a && echo b > keys/b && cat data/files/a keys/b", &["a\nb\n"]).await;
    assert_eq!(fs::read_to_string(home.join("keys/model/key")).unwrap(), "sk-private");
}

#[tokio::test]
async fn a_folder_that_the_operator_shows_cannot_be_changed() {
    let mut shell = Shell::prepare(User::Own).await;
    let shown = shell.chancery.home().join("shown");
    fs::create_dir(&shown).unwrap();
    fs::write(shown.join("table"), "rows").unwrap();
    fs::set_permissions(&shown, fs::Permissions::from_mode(0o777)).unwrap();
    shell.chancery.configure(&format!("[sandbox]\nread_only = ['shown']\n{ALLOW_SHELL}"));
    shell.start().await;
    shell.check("cat ../shown/table; echo x > ../shown/table", &["rows", READ_ONLY]).await;
    assert_eq!(fs::read_to_string(shown.join("table")).unwrap(), "rows");
}
