"""Times `true` in Chancery's sandbox and in runc, from the start of the command to its exit, and prints JSON lines.

Both get the same namespaces, caps and read-only system directories. Chancery also applies Landlock and seccomp, and
its time includes starting its command line, which a tool call does not pay. Run it as root, with nothing else running.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARM_UP_RUNS = 5
SYSTEM = ["usr", "bin", "sbin", "lib", "lib64"]


def runc_bundle(folder: Path, work: Path) -> None:
    rootfs = folder / "rootfs"
    rootfs.mkdir(parents=True)
    mounts: list[dict[str, object]] = [
        {"type": "proc", "source": "proc", "destination": "/proc"},
        {"type": "tmpfs", "source": "tmpfs", "destination": "/dev"},
        {"type": "tmpfs", "source": "tmpfs", "destination": "/tmp", "options": ["size=256m"]},
        {"type": "bind", "source": str(work), "destination": str(work), "options": ["rbind"]},
    ]
    for name in SYSTEM:
        path = Path("/", name)
        if path.is_symlink():
            (rootfs / name).symlink_to(path.readlink())
        elif path.is_dir():
            mounts.append({"type": "bind", "source": str(path), "destination": str(path), "options": ["rbind", "ro"]})
    ids = [{"containerID": 0, "hostID": 0, "size": 65536}]
    spec = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs", "readonly": True},
        "mounts": mounts,
        "process": {
            "user": {"uid": 1000, "gid": 1000},
            "args": ["true"],
            "env": ["PATH=/usr/bin:/bin"],
            "cwd": str(work),
            "noNewPrivileges": True,
            "capabilities": {},
        },
        "linux": {
            "namespaces": [{"type": kind} for kind in ["user", "mount", "pid", "ipc", "uts", "network", "cgroup"]],
            "uidMappings": ids,
            "gidMappings": ids,
            "resources": {
                "memory": {"limit": 1 << 30},
                "cpu": {"quota": 200_000, "period": 100_000},
                "pids": {"limit": 256},
            },
        },
    }
    (folder / "config.json").write_text(json.dumps(spec))


def milliseconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chancery", default="target/release/chancery", help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=200, help="of each; default: %(default)s")
    args = parser.parse_args()
    runc = shutil.which("runc")
    if runc is None or os.geteuid() != 0:
        sys.exit("this needs root, and runc on the PATH")

    with tempfile.TemporaryDirectory() as temporary:
        top = Path(temporary)
        top.chmod(0o755)
        work, bundle = top / "data/files", top / "bundle"
        work.mkdir(parents=True)
        runc_bundle(bundle, work)
        commands = {
            "chancery": [args.chancery, "--data", str(top / "data"), "sandbox", "run", "true"],
            "runc": [runc, "--root", str(top / "state"), "run", "--bundle", str(bundle), f"bench-{os.getpid()}"],
        }
        # They take turns, so that a drift in the machine's speed affects both.
        rounds = [
            {name: milliseconds(command) for name, command in commands.items()} for _ in range(WARM_UP_RUNS + args.runs)
        ]
    for name in commands:
        cuts = statistics.quantiles((one[name] for one in rounds[WARM_UP_RUNS:]), n=100, method="inclusive")
        print(json.dumps({"system": name, "p50_ms": round(cuts[49], 1), "p95_ms": round(cuts[94], 1)}))


if __name__ == "__main__":
    main()
