//! The interpreter's process: a script on standard input, and what it prints on standard output.

use std::{
    io::{self, Write},
    process,
    sync::atomic::{AtomicUsize, Ordering},
};

use mlua::{Lua, LuaOptions, MultiValue, StdLib, Table, Value, chunk::ChunkMode};
use nix::{
    sys::{
        resource::{Resource, setrlimit},
        signal::{SigSet, Signal},
    },
    unistd::alarm,
};

use super::{MEMORY_MEGABYTES, OUTPUT_MEGABYTES, SCRIPT_FAILED, SECONDS};

/// Runs one script and ends the process. Call it before any thread exists.
pub fn serve() -> ! {
    let (lua, code) = prepare().unwrap_or_else(|error| exit(1, &format!("{error:#}")));
    let chunk = lua.load(code).set_name("=script").set_mode(ChunkMode::Text);
    match chunk.eval::<MultiValue>().and_then(|values| if values.is_empty() { Ok(()) } else { print(values) }) {
        Ok(()) => exit(0, ""),
        Err(error) => exit(SCRIPT_FAILED, &explain(&error)),
    }
}

/// Leaves the interpreter open, since closing it would run the script's finalizers.
fn exit(code: i32, complaint: &str) -> ! {
    let _ = io::stdout().flush();
    let _ = io::stderr().write_all(complaint.as_bytes());
    process::exit(code)
}

fn prepare() -> anyhow::Result<(Lua, String)> {
    let code = io::read_to_string(io::stdin())?;
    let libraries = StdLib::COROUTINE | StdLib::TABLE | StdLib::STRING | StdLib::UTF8 | StdLib::MATH;
    let lua = Lua::new_with(libraries, LuaOptions::default()).map_err(plain)?;
    furnish(&lua).map_err(plain)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    SigSet::from(Signal::SIGALRM).thread_unblock()?;
    // The kernel ends the process, so the limit holds whatever the script is doing, and even if the parent has died.
    alarm::set(SECONDS);
    #[cfg(target_os = "linux")]
    allow_only_computing()?;
    Ok((lua, code))
}

fn plain(error: mlua::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}

fn furnish(lua: &Lua) -> mlua::Result<()> {
    let globals = lua.globals();
    for loader in ["load", "loadfile", "dofile"] {
        globals.raw_remove(loader)?;
    }
    globals.get::<Table>("string")?.raw_remove("dump")?;
    globals.set("print", lua.create_function(|_, values| print(values))?)?;
    lua.set_memory_limit(MEMORY_MEGABYTES << 20).map(drop)
}

/// So that even a flaw in the interpreter opens no file, socket or process.
#[cfg(target_os = "linux")]
fn allow_only_computing() -> anyhow::Result<()> {
    use anyhow::Context as _;
    use nix::libc;
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let memory = [libc::SYS_brk, libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mremap, libc::SYS_mprotect];
    let runtime = [libc::SYS_madvise, libc::SYS_futex, libc::SYS_getrandom, libc::SYS_clock_gettime];
    let ending = [libc::SYS_write, libc::SYS_rt_sigreturn, libc::SYS_exit, libc::SYS_exit_group];
    let allowed = memory.into_iter().chain(runtime).chain(ending).map(|call| (call, Vec::new())).collect();
    let architecture = std::env::consts::ARCH.try_into()?;
    // Not fatal, since the allocator makes other calls that it can do without.
    let refuse = SeccompAction::Errno(libc::EPERM.try_into()?);
    let filter = SeccompFilter::new(allowed, refuse, SeccompAction::Allow, architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?).context("the kernel refused a seccomp filter")
}

/// Like Lua's own, except that a plain table shows as JSON, since its address would tell a model nothing.
fn print(values: MultiValue) -> mlua::Result<()> {
    for (position, value) in values.iter().enumerate() {
        if position > 0 {
            Capped.write_all(b"\t")?;
        }
        match value {
            Value::String(text) => Capped.write_all(&text.as_bytes())?,
            Value::Table(table) if !has_own_form(table) => {
                let json = value.to_serializable().sort_keys(true).detect_mixed_tables(true);
                serde_json::to_writer(Capped, &json.deny_unsupported_types(false)).map_err(mlua::Error::runtime)?;
            }
            // Lua's spelling, which keeps 2.0 apart from 2.
            Value::Number(number) if number.is_finite() => write!(Capped, "{number:?}")?,
            other => Capped.write_all(other.to_string()?.as_bytes())?,
        }
    }
    Ok(Capped.write_all(b"\n")?)
}

fn has_own_form(table: &Table) -> bool {
    table.metatable().is_some_and(|methods| methods.contains_key("__tostring").unwrap_or(false))
}

/// Standard output. Past the limit it ends the process, which no `pcall` can catch.
struct Capped;

impl Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static WRITTEN: AtomicUsize = AtomicUsize::new(0);
        if WRITTEN.fetch_add(bytes.len(), Ordering::Relaxed) + bytes.len() > OUTPUT_MEGABYTES << 20 {
            let advice = format!("The script was stopped at the output limit of {OUTPUT_MEGABYTES} MB. Print less.");
            exit(SCRIPT_FAILED, &advice);
        }
        io::stdout().write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

fn explain(error: &mlua::Error) -> String {
    match error {
        mlua::Error::CallbackError { cause, .. } => explain(cause),
        mlua::Error::MemoryError(_) => {
            format!("The script reached the memory limit of {MEMORY_MEGABYTES} MB. Use run_python for large data.")
        }
        other => other.to_string(),
    }
}
