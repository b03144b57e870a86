"""Run benchmark suites and, with --write, keep their tables in bench/results."""

import argparse
import importlib
import importlib.metadata
import os
import platform
import re
from pathlib import Path

SUITES = (
    "hopfield",
    "tuning",
    "tours",
    "tsplib",
    "cuts",
    "combinatorial",
    "maps",
    "indicators",
    "flows",
    "rbf",
    "series",
    "swarm",
    "policy",
    "layers",
    "routes",
    "control",
    "fuzzy",
    "core",
    "interfaces",
    "devices",
    "first_calls",
    "accelerator",
)
RESULTS = Path(__file__).parent / "results"


def machine():
    import jax

    from bench.harness import installed

    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = f"{model[1] if model else platform.processor()}, {os.cpu_count()} cores"
    if model and "avx512f" not in cpuinfo.read_text():
        processor += ", no AVX-512"
    device = jax.devices()[0].device_kind
    packages = [name for name in ("jax", "numpy", "numba") if installed(name)]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return f"{processor}; JAX device: {device}; Python {platform.python_version()}, {versions}."


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--write", action="store_true", help="update bench/results")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(unknown)}")
    # These pin NumPy's BLAS to an old kernel, which would flatter us.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    from bench.harness import in_fresh_process

    for suite in options.suites or SUITES:
        tables = list(importlib.import_module(f"bench.{suite}").tables())
        if options.write and tables:
            hardware = in_fresh_process(importlib.import_module("bench.__main__").machine)
            text = "\n\n".join([hardware, *tables]) + "\n"
            (RESULTS / f"{suite}.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
