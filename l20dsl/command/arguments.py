"""The command's options, and the family that some of them name."""

from __future__ import annotations

import argparse
import csv
import os
from collections.abc import Collection, Iterable
from importlib.metadata import version
from typing import Any, NoReturn

from l20dsl.data.files import read_file
from l20dsl.data.tables import Table
from l20dsl.family import Family
from l20dsl.language import catalogue
from l20dsl.language.declaration import LINKS
from l20dsl.language.model import POLICIES
from l20dsl.model.specification import find_family, load_families
from l20dsl.selection.options import SOLVERS

_LEVEL: dict[str, Any] = {"type": float, "nargs": "?", "const": 0.95, "metavar": "LEVEL"}


class UsageError(ValueError):
    """The options do not make sense, whatever the files hold."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def names(text: str) -> list[str]:
    """Split a list at its commas. A name that holds one goes in double quotes."""
    row = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [name.strip() for name in row if name.strip()]


def ridge(text: str) -> float | str:
    """Read a number, or "auto"."""
    return text if text == "auto" else float(text)


def times(text: str) -> list[float]:
    """Split a list of numbers at its commas."""
    return [float(number) for number in text.split(",")]


def setting(text: str) -> tuple[str, list[str]]:
    """Split NAME=A,B into the name and its values, of which there may be none."""
    name, _, values = text.partition("=")
    return name.strip(), names(values)


def refuse_overwrite(flag: str, output: str | None, *inputs: str | None) -> None:
    """Raise if an option's output file is one of the inputs."""
    if output and os.path.realpath(output) in map(os.path.realpath, filter(None, inputs)):
        raise UsageError(f"{flag} would overwrite the input {output}")


def family_named(options: argparse.Namespace) -> Family:
    """Return the family that the options name, with its link and given constants."""
    declared = load_families(options.families) if options.families else {}
    family = find_family(options.family, declared)
    if options.link:
        family = family.with_link(options.link)
    return family.given(**{name: _given(name, values) for name, values in options.given})


def read_data(
    options: argparse.Namespace, expected: Collection[str], spelt: Collection[str]
) -> Table:
    """Return the table in the file that the options name; see `read_file` for the names."""
    layout = {
        name: getattr(options, name) for name in ("separator", "decimal", "encoding", "sheet")
    }
    return read_file(options.data, expected, spelt, **layout).matching(expected)


def _given(name: str, values: list[str]) -> float | list[float] | str:
    if not values or name == "self":
        raise UsageError(f"--given takes NAME=NUMBER or NAME=COLUMN, not {name!r}")
    try:
        return float(values[0]) if len(values) == 1 else list(map(float, values))
    except ValueError:
        return ",".join(values)


def _add_lists(group: argparse._ActionsContainer, helps: Iterable[tuple[str, str]]) -> None:
    for flag, text in helps:
        group.add_argument(flag, type=names, action="extend", default=[], metavar="A,B", help=text)


def _add_family(group: argparse._ActionsContainer) -> None:
    add = group.add_argument
    add("--families", metavar="SPEC.toml", help="a file that declares more families")
    add("--link", choices=LINKS, metavar="LINK", help=f"one of {', '.join(LINKS)}")
    add(
        "--given",
        type=setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="fix a constant to a number, a number for each response, or a column",
    )


def _add_data(command: argparse.ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help="a CSV, TSV, Parquet or Excel (.xlsx) file")
    add = command.add_argument_group("reading DATA").add_argument
    add("--separator", metavar="CHAR", help="between cells (default: found from the file)")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , if the file leaves it open")
    add("--encoding", default="utf-8", metavar="NAME", help="such as cp1252 (default: utf-8)")
    add(
        "--sheet",
        metavar="NAME",
        help="of a workbook (default: a visible one with the named columns)",
    )


def _add_fit(command: argparse.ArgumentParser) -> None:
    _add_data(command)
    model = command.add_argument_group("the model")
    add = model.add_argument
    add("--model", metavar="SPEC.toml", help="a specification, in place of --response and --family")
    _add_lists(model, [("--response", "the columns to explain")])
    add(
        "--family",
        help=f"one of {', '.join(catalogue.names())}; calls may follow, as in "
        "'gaussian.censored(lo=0)'",
    )
    _add_lists(model, [("--event", "0 where a response is right-censored, and otherwise 1")])
    _add_family(model)
    add("--sparse", metavar="FORMULA", help="the candidates (default: every other column)")
    add("--dense", metavar="FORMULA", help="terms that are always in")
    add(
        "--predictor",
        action="append",
        default=[],
        metavar="NAME=FORMULA",
        help="give a constant or a parameter its own terms, which are always in",
    )
    add("--offset", metavar="EXPRESSION", help="a known part of the predictor, such as log(depth)")
    add("--no-intercept", dest="intercept", action="store_false", help="fit no intercept")

    columns = command.add_argument_group("columns")
    helps = {
        "--id": "not predictors, and echoed by predict",
        "--drop": "not predictors",
        "--keep": "always in, and never counted",
    }
    _add_lists(columns, helps.items())
    columns.add_argument("--weights", metavar="COLUMN", help="relative weights of the rows")
    columns.add_argument("--repeats", metavar="COLUMN", help="how many times each row was observed")
    columns.add_argument(
        "--clusters", metavar="COLUMN", help="labels of rows that may be dependent"
    )
    columns.add_argument("--missing", choices=POLICIES, help="what becomes of missing cells")
    columns.add_argument(
        "--factor",
        type=setting,
        action="append",
        default=[],
        metavar="COLUMN[=A,B]",
        help="treat a column as a factor, with these levels, the baseline first",
    )

    add = command.add_argument_group("the search").add_argument
    add("--k", "-k", type=int, help="the most terms to select")
    add("--penalty", type=float, help="the price of a term, in log-likelihood")
    add("--alpha", type=float, help="otherwise, the chance of any false term (default: 0.05)")
    add("--fdr", type=float, help="or else the expected share of false terms among those chosen")
    add("--cv", type=int, nargs="?", const=5, metavar="FOLDS", help="or else cross-validate")
    add(
        "--cv-rule",
        choices=("min", "1se", "average"),
        help="the size that --cv picks, or the average of its best fits (default: min)",
    )
    add("--k-max", type=int, help="the largest size that --cv tries")
    add("--solver", choices=SOLVERS, help="(default: swap)")
    add(
        "--refit",
        action="store_true",
        default=None,
        help="undo the shrinkage of l21, linf1, scad or mcp",
    )
    add(
        "--ridge",
        type=ridge,
        help="a quadratic penalty on standardised coefficients, or with --cv auto",
    )
    add("--lower", type=float, metavar="BOUND", help="the least coefficient, such as 0")
    add("--upper", type=float, metavar="BOUND", help="the greatest coefficient")
    add(
        "--effort",
        type=float,
        help="scales the search of swap; 0 is one plain descent (default: 1)",
    )
    add("--time-limit", type=float, metavar="SECONDS", help="return the best fit so far by then")
    add("--seed", type=int, help="for folds and random restarts (default: 0)")

    add = command.add_argument_group("inference").add_argument
    add(
        "--infer",
        type=float,
        nargs="?",
        const=0.5,
        metavar="SHARE",
        help="select on this share of the data (default: 0.5), and give intervals from the rest",
    )
    add("--intervals", **_LEVEL, help="give intervals (default: 0.95) and p-values")
    add("--naive", action="store_true", help="give them even though the same data chose the terms")
    add("--exponentiate", action="store_true", help="print exp(coefficient), such as odds ratios")
    command.add_argument("--save", metavar="FIT.json", help="write the fit, for predict")


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("fit", metavar="FIT.json", help="a saved fit")
    _add_data(command)
    _add_lists(command, [("--id", "columns to echo (default: those given to fit)")])
    add("--kind", choices=("mean", "eta"), default="mean", help="E[y], or the linear predictor")
    add("--intervals", **_LEVEL, help="add the limits for a new y (default: 0.95)")
    add("--survival", type=times, metavar="T,U", help="add P(y > t) at these times")
    add("--output", "-o", metavar="FILE", help="write here, and not to standard output")


def _add_explain(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "family", metavar="FAMILY", help="a name, or a TOML file that declares one"
    )
    _add_family(command)


def parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    top = _Parser(prog="l20dsl", description="Row-sparse (l2,0) multivariate GLMs.")
    top.add_argument("--version", action="version", version=f"l20dsl {version('l20dsl')}")
    commands = top.add_subparsers(dest="command", required=True)
    for name, fill, text in (
        ("fit", _add_fit, "select predictors and fit them"),
        ("predict", _add_predict, "apply a saved fit to new rows, and write CSV"),
        ("explain", _add_explain, "show a family's derivatives, bound and generated source"),
    ):
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        fill(command)
        command.add_argument("--json", action="store_true", help="write JSON, for scripts")
    return top
