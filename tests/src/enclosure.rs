//! Running a test in a network that has only loopback, for a counterpart that would listen or call anywhere.

use std::env;

use tokio::process::Command;

use crate::{nats_server, program};

const ENCLOSED: &str = "CHANCERY_TEST_ENCLOSED";

/// Outside, runs the ignored `test` again inside, requires it to pass, and returns false. Install what it needs first.
pub async fn is_enclosed(test: &str) -> bool {
    if env::var_os(ENCLOSED).is_some() {
        return true;
    }
    nats_server();
    let mut again = Command::new(program("unshare", "util-linux"));
    again.args(["--map-current-user", "--keep-caps", "--net", "sh", "-c", r#""$0" link set lo up && exec "$@""#]);
    again.arg(program("ip", "iproute2")).arg(env::current_exe().expect("the test has a program"));
    again.args(["--ignored", "--exact", test]).env(ENCLOSED, "1").kill_on_drop(true);
    let output = again.output().await.expect("unshare starts");
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("1 passed; 0 failed"), "{said}{}", String::from_utf8_lossy(&output.stderr));
    false
}
