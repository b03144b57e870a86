"""The `jaxneuro` command."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

import jax
import platformdirs

import jaxneuro as jn

STUDY_NAMES = ("hopfield", "chaos-control", "sacpso-rbf", "fuzzy")
_IMAGE_SUFFIXES = (".png", ".jpg", ".svg", ".pdf")
_IMAGE_KINDS = "/".join(_IMAGE_SUFFIXES)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = _parser().parse_args(arguments)
    if not options.no_cache and not jax.config.values["jax_compilation_cache_dir"]:
        _keep_compiled_code()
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


def _keep_compiled_code() -> None:
    """Most of a command's time is compiling, which JAX's cache spares the next one."""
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
    commands = parser.add_subparsers(required=True, metavar="{reproduce,tsp}")

    reproduce = commands.add_parser("reproduce", help="run the papers' experiments")
    reproduce.add_argument("study", nargs="?", choices=STUDY_NAMES, help="default: all of them")
    reproduce.add_argument(
        "--out", type=_folder, default="results", metavar="DIR", help="default: results"
    )
    reproduce.set_defaults(command=_reproduce)

    tsp = commands.add_parser("tsp", help="find a tour for a TSPLIB file")
    tsp.add_argument("file", type=Path)
    tsp.add_argument(
        "--plot", type=_image, metavar="IMAGE", help=f"draw the tour into a {_IMAGE_KINDS} file"
    )
    tsp.add_argument("--steps", type=int, help="steps to a run")
    tsp.add_argument("--restarts", type=int, help="runs to choose the best from")
    tsp.add_argument("--no-polish", action="store_true", help="keep the network's own tour")
    tsp.set_defaults(command=_tsp)

    for command in (reproduce, tsp):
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
    from jaxneuro.studies import STUDIES  # loads matplotlib

    options.out.mkdir(parents=True, exist_ok=True)
    for name in [options.study] if options.study else STUDY_NAMES:
        report = STUDIES[name](jax.random.key(options.seed))
        print(report)
        print("Wrote", ", ".join(map(str, report.write(options.out, name))), end="\n\n")


def _tsp(options: argparse.Namespace) -> None:
    problem = jn.problems.read_tsplib(options.file)
    solution = jn.minimize(
        problem,
        key=jax.random.key(options.seed),
        steps=options.steps,
        restarts=options.restarts,
        polish=not options.no_polish,
        progress=sys.stderr.isatty(),
    )
    print(f"length: {float(solution.value):.15g}")
    print("tour:", *(solution.x + 1).tolist())  # numbered from 1, as in the file
    print(f"length before polish: {float(solution.unpolished):.15g}")
    if solution.repaired:
        print("The network's output was not a tour, and was repaired.")
    if options.plot:
        figure, (ax,) = jn.plot.panels(size=(7, 6))
        jn.plot.tour(problem, solution.x, ax=ax)
        figure.savefig(options.plot, dpi=130)
