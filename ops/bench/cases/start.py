"""How long `up` and `--help` take."""

import statistics
import subprocess
import time

from cases.rig import Figure, Rig


def help_ms(rig: Rig) -> float:
    began = time.perf_counter()
    subprocess.run([rig.program, "--help"], check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - began)


def run(rig: Rig) -> list[Figure]:
    first, again = [], []
    for _ in range(5):
        with rig.installation() as installation:
            again.append(installation.restart())
            installation.stop_last()
            installation.data.rename(installation.home / "earlier")
            first.append(installation.start())
    return [
        Figure("first_up_s", statistics.median(first), at_most=1),
        Figure("later_up_s", statistics.median(again), at_most=1),
        Figure("help_ms", statistics.median(help_ms(rig) for _ in range(51)), at_most=20),
    ]
