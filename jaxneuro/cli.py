"""The `jaxneuro` command."""

import argparse
import contextlib
import functools
import json
import math
import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import jax
import platformdirs

import jaxneuro as jn
from jaxneuro.core.machine import usable_cores
from jaxneuro.problems.reading import KINDS
from jaxneuro.problems.tours import Tour

STUDY_NAMES = ("hopfield", "chaos-control", "sacpso-rbf", "fuzzy")
_IMAGE_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")
_IMAGE_KINDS = "/".join(_IMAGE_SUFFIXES)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = _parser().parse_args(arguments)
    _keep_compiled_code(options)
    try:
        options.command(options)
    except (OSError, ValueError) as error:
        named = isinstance(error, OSError) and error.filename
        reason = f"{error.filename}: {error.strerror}" if named else error  # type: ignore[union-attr]
        print(f"jaxneuro: {reason}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _keep_compiled_code(options: argparse.Namespace) -> None:
    """Most of a command's time is compiling, which JAX's cache spares the next one."""
    if options.no_cache or jax.config.values["jax_compilation_cache_dir"]:
        return
    folder = platformdirs.user_cache_path("jaxneuro") / "compiled"
    with contextlib.suppress(OSError):  # a home that cannot be written only costs time
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


class _OneLineParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _parser() -> argparse.ArgumentParser:
    parser = _OneLineParser(prog="jaxneuro", description=jn.__doc__)
    parser.add_argument("--version", action="version", version=version("jaxneuro"))
    commands = parser.add_subparsers(required=True, metavar="{reproduce,solve,tsp}")

    reproduce = commands.add_parser("reproduce", help="run the papers' experiments")
    reproduce.add_argument("study", nargs="?", choices=STUDY_NAMES, help="default: all of them")
    reproduce.add_argument(
        "--out", type=_folder, default="results", metavar="DIR", help="default: results"
    )
    reproduce.set_defaults(command=_reproduce)

    solve = commands.add_parser(
        "solve", help="solve a tour, a cut, a QUBO or an assignment in a file"
    )
    solve.add_argument("--kind", choices=KINDS, help="where the content cannot tell")
    tsp = commands.add_parser("tsp", help="solve --kind tour")
    tsp.set_defaults(kind="tour")
    for command in solve, tsp:
        command.add_argument("file", type=Path)
        command.add_argument(
            "--plot", type=_image, metavar="IMAGE", help=f"draw a tour into a {_IMAGE_KINDS} file"
        )
        command.add_argument("--steps", type=int, help="steps to a run")
        command.add_argument("--restarts", type=int, help="runs to choose the best from")
        command.add_argument("--target", type=float, help="stop at a value this low")
        command.add_argument(
            "--no-polish", action="store_true", help="keep the network's own answer"
        )
        command.add_argument("--json", action="store_true", help="print the answer as JSON")
        command.set_defaults(command=_solve)

    for command in reproduce, solve, tsp:
        command.add_argument("--seed", type=_seed, default=0, help="default: 0")
        command.add_argument(
            "--no-cache", action="store_true", help="keep no compiled code in your cache folder"
        )
    return parser


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**32 - 1}")
    return int(text)


def _folder(text: str) -> Path:
    if Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text!r} is a file, not a folder")
    return Path(text)


def _image(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in _IMAGE_SUFFIXES or path.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a {_IMAGE_KINDS} file")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
    return path


def _reproduce(options: argparse.Namespace) -> None:
    options.out.mkdir(parents=True, exist_ok=True)
    names = [options.study] if options.study else STUDY_NAMES
    troubles = []
    with _side_by_side(len(names)) as each:
        for text, trouble in each(functools.partial(_study, options), names):
            print(text, end="\n\n", flush=True)
            troubles += [trouble] if trouble else []
    if troubles:
        raise troubles[0]


def _study(options: argparse.Namespace, name: str) -> tuple[str, Exception | None]:
    """What to print, and why its files could not be written: that must not cost the table."""
    from jaxneuro.studies import STUDIES  # loads matplotlib

    _keep_compiled_code(options)
    report = STUDIES[name](jax.random.key(options.seed))
    try:
        return f"{report}\nWrote {', '.join(map(str, report.write(options.out, name)))}", None
    except (OSError, ValueError) as error:
        return f"{report}\nIts files could not be written.", error


@contextlib.contextmanager
def _side_by_side(jobs: int) -> Iterator[Callable]:
    """A `map` over processes, since tracing and much of compiling keep to one core."""
    if jobs == 1 or usable_cores() == 1 or jax.default_backend() != "cpu":  # one process to a GPU
        yield map
        return
    spawning, deaf = multiprocessing.get_context("spawn"), (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(min(jobs, usable_cores() + 1), spawning, signal.signal, deaf) as pool:
        try:
            yield pool.map
        except BaseException:  # such as Ctrl-C, which must not wait for the others
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


def _solve(options: argparse.Namespace) -> None:
    problem: Any = jn.problems.read(options.file, options.kind)
    is_tour = isinstance(problem, Tour)
    if options.plot and not is_tour:
        raise ValueError("Only a tour can be drawn: leave --plot out.")
    solution = jn.minimize(
        problem,
        key=jax.random.key(options.seed),
        target=options.target,
        steps=options.steps,
        restarts=options.restarts,
        polish=not options.no_polish,
        progress=sys.stderr.isatty(),
    )
    if not solution.ok:
        raise ValueError(f"{options.file}: no solution was found.")
    # Items and places are numbered from 1, as the other files' variables are.
    x = problem.by_label(solution.x + int(isinstance(problem, jn.problems.Assignment)))
    value, unpolished = float(solution.value), float(solution.unpolished)
    measure, name = ("length", "tour") if is_tour else ("value", "places")
    if options.json:
        before = unpolished if math.isfinite(unpolished) else None
        print(
            json.dumps(
                {"value": value, "x": x, "unpolished": before, "repaired": bool(solution.repaired)}
            )
        )
    else:
        if isinstance(x, dict):
            name, x = "on", [label for label, bit in x.items() if bit]
        print(f"{measure}: {value:.15g}")
        print(
            f"{name}:", *(json.dumps(y, ensure_ascii=False) if isinstance(y, str) else y for y in x)
        )
        print(f"{measure} before polish: {unpolished:.15g}")
        if solution.repaired:
            print("The network's output was not a solution, and was repaired.")
    if options.plot:
        figure, (ax,) = jn.plot.panels(size=(7, 6))
        jn.plot.tour(problem, solution.x, ax=ax)
        figure.savefig(options.plot, dpi=130)
