"""Run a command, and report any trouble in one line."""

from __future__ import annotations

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from l20dsl.command import explain, fit, predict
from l20dsl.command.arguments import UsageError, parser

_COMMANDS = {"fit": fit.run, "predict": predict.run, "explain": explain.run}

# The library's advice is for Python, where rows count from 0.
_REWORDINGS = (
    (r'\b(?:data|X|Y)\[(\d+), (".*?")\]', lambda m: f"row {int(m[1]) + 1}, column {m[2]}"),
    (r'missing="(\w+)"', r"--missing \1"),
    (r"; l20\.Model takes factors", ""),
    (r"use l20\.infer .*naive=True", "use --infer, or pass --naive"),
    (r"make it an ordered categorical", "pass --factor COLUMN=LOWEST,...,HIGHEST"),
    (r"\brow (\d+)(?= of Y| has eta)", lambda m: f"row {int(m[1]) + 1}"),
    (r"l20\.rest\.without\((.*)\)", r"--id \1 or --drop \1"),
    (r"write C\((.*)\)$", r"pass --factor \1"),
    (r"fix it with \.given\((\w+)=number\).*", r"pass --given \1=NUMBER or --given \1=COLUMN"),
)


def _report(kind: str, message: object) -> None:
    text = " ".join(str(message).split())
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    print(f"l20dsl: {kind}: {text}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. Returns the status: 0, or 1 for bad input, or 2 for bad usage."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        options = parser().parse_args(arguments)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            output = _COMMANDS[options.command](options)
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            _report("warning", message)
        sys.stdout.write(output)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has had enough, and Python would complain as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        _report("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except (ValueError, MemoryError) as error:
        _report("error", str(error) or "out of memory")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        _report("error", "interrupted")
        return 130
    return 0
