"""What both benches share: the process under test and the table of results."""

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Coroutine
from pathlib import Path

import psutil
from targets import Launch

Figures = dict[str, float | None]
Measure = Callable[[str, str, Path, argparse.Namespace], Coroutine[None, None, Figures]]


class Product:
    """The process under test, with its children."""

    def __init__(self, launch: Launch, home: Path) -> None:
        self.launch, self.home = launch, home

    def start(self) -> None:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home)} | self.launch.env
        with (self.home / "bench.log").open("a") as log:
            self.root = psutil.Popen(
                self.launch.argv,
                env=env,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def tree(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            return [self.root, *self.root.children(recursive=True)]
        return []

    def kill(self) -> None:
        for process in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.root.wait()

    def memory_mib(self) -> float:
        total = 0
        for process in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 2**20

    def cpu_ms(self) -> float:
        total = 0.0
        for process in self.tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total * 1000


def report(measure: Measure, parser: argparse.ArgumentParser) -> None:
    """Measures each product named on the command line, one after another."""
    parser.add_argument("targets", nargs="+", metavar="NAME=PROGRAM")
    parser.add_argument("--keep", action="store_true", help="keep each product's home folder")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    results = {}
    for target in options.targets:
        name, _, program = target.partition("=")
        home = Path(tempfile.mkdtemp(prefix=f"{name}-"))
        results[name] = asyncio.run(measure(name, os.path.abspath(program), home, options))
        if not options.keep:
            shutil.rmtree(home)
    if options.json:
        print(json.dumps(results))
        return
    print(f"{'':26}" + "".join(f"{name:>12}" for name in results))
    for row in dict.fromkeys(key for figures in results.values() for key in figures):
        cells = (figures.get(row) for figures in results.values())
        print(f"{row:26}" + "".join(f"{'-':>12}" if c is None else f"{c:12.1f}" for c in cells))
