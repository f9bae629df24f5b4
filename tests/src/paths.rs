//! Where the programs under test are.

use std::{
    env,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

/// The top of the repository. Cargo says where at run time too, and another checkout may have made this build.
pub fn project() -> &'static Path {
    static TESTS: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into()).into());
    TESTS.parent().expect("the tests are a folder of the project")
}

/// `CHANCERY_BIN`, or else the `chancery` built with the same profile as this test.
pub fn binary() -> PathBuf {
    let file = env::var_os("CHANCERY_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let test = env::current_exe().expect("the test's own path");
        test.ancestors().nth(2).expect("a test runs from PROFILE/deps").join("chancery")
    });
    assert!(file.is_file(), "{} is missing: run `cargo build -p chancery`, or set CHANCERY_BIN", file.display());
    path::absolute(file).expect("a working directory")
}

/// A Python with the packages of `tests/requirements.txt`. The first use installs them in the user's cache.
pub fn python() -> &'static Path {
    static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = project().join("tests/python-env");
        let made = Command::new(script).stderr(Stdio::inherit()).output().expect("tests/python-env runs");
        assert!(made.status.success(), "tests/python-env could not install the Python packages");
        Path::new(String::from_utf8_lossy(&made.stdout).trim_end()).join("python")
    });
    &PYTHON
}
