"""Write a program as the source of a Python function over flat arrays, for numba to compile.

Every innermost loop runs over observations and has no branch, so that LLVM can vectorise it.
A program with sums over components takes several such loops, on one block of observations at a
time. What a later loop needs is kept in a scratch array that stays in the processor's cache.
"""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from l20dsl.compiler.program import REDUCTIONS, Program, Routine, Slot, literal

_BLOCK = 256
# These are written out, since numba takes about a tenth of a second over any function.
_WRITTEN_OUT = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "negative": "-{}",
    "length": "float(m)",
    "log_abs": "log(abs({}))",
    "choose": "where({} != 0.0, {}, {})",
    "greater": "where({} > {}, 1.0, 0.0)",
    "at_least": "where({} >= {}, 1.0, 0.0)",
    "equal": "where({} == {}, 1.0, 0.0)",
    "is_finite": "where(abs({}) < inf, 1.0, 0.0)",
}
_LONGEST_INLINE = 48
_FEWEST_COPIED = 16

_Outputs = list[tuple[Slot, int]]


class _Loop(NamedTuple):
    """The loop that runs after `phase` rounds of reductions, over components too if `each`."""

    phase: int
    each: bool


_BEFORE = _Loop(-1, False)


def source(program: Program) -> str:
    """Return the text of the function."""
    body = _Emitter(program).body()
    notes = [line for note in program.notes for line in textwrap.wrap(note, 92)]
    header = f"def {program.name}(n, m, {', '.join(program.arrays)}):"
    return "\n".join([header, *_indented([*(f"# {line}" for line in notes), *body])]) + "\n"


def routine_name(routine: Routine) -> str:
    """Return the name under which the source calls a routine."""
    return f"{routine.method}_of_{routine.inner.name}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Emitter:
    def __init__(self, program: Program) -> None:
        self._program, self._steps = program, program.steps
        self._home: list[_Loop] = []
        for index in range(len(self._steps)):
            self._home.append(self._place(index))
        self._uses = Counter(a for step in self._steps for a in step.arguments)
        self._uses.update(value for _, value in program.outputs)
        carried = sorted(self._carried(), key=lambda value: (self._home[value].each, value))
        self._single_rows = sum(not self._home[value].each for value in carried)
        self._scratch = {value: row for row, value in enumerate(carried)}
        self._shared: dict[int, str] = {}
        self._preamble: list[str] = []

    def _place(self, index: int) -> _Loop:
        operation, arguments, detail = self._steps[index]
        if isinstance(detail, Slot):
            return _BEFORE if detail.uniform else _Loop(0, detail.each)
        homes = [self._home[argument] for argument in arguments]
        phase = max((home.phase for home in homes), default=-1)
        if operation in REDUCTIONS:
            return _Loop(max(phase, 0) + 1, False)
        return _Loop(phase, any(home.each for home in homes))

    def _reader(self, index: int) -> _Loop:
        """Return the loop in which a step reads its arguments."""
        reduces = self._steps[index].operation in REDUCTIONS
        return _Loop(self._home[index].phase - 1, True) if reduces else self._home[index]

    def _writer(self, slot: Slot, value: int) -> _Loop:
        return _Loop(max(self._home[value].phase, 0), slot.each)

    def _carried(self) -> set[int]:
        """Return the values that are read in a loop other than the one that computes them."""
        reads = [(a, self._reader(i)) for i, s in enumerate(self._steps) for a in s.arguments]
        reads += [(value, self._writer(slot, value)) for slot, value in self._program.outputs]
        return {
            value
            for value, loop in reads
            if self._steps[value].operation in REDUCTIONS
            or (
                self._home[value] not in (loop, _BEFORE) and self._steps[value].operation != "input"
            )
        }

    def body(self) -> list[str]:
        """Return the function's statements."""
        cleared, outputs = self._cleared()
        last = max(max(home.phase for home in self._home), 0)
        loops: list[str] = []
        for loop in (_Loop(phase, each) for phase in range(last + 1) for each in (False, True)):
            if lines := self._statements(loop, outputs):
                loops += self._wrapped(loop, lines)
        if self._scratch:
            several = len(self._scratch) - self._single_rows
            loops = [
                f"scratch = allocate(({self._single_rows} + {several} * m) * {_BLOCK})",
                f"for first in range(0, n, {_BLOCK}):",
                *_indented([f"count = min({_BLOCK}, n - first)", *loops]),
                "release(scratch)",
            ]
        return [*self._preamble, *cleared, *loops]

    def _cleared(self) -> tuple[list[str], _Outputs]:
        """Clear a mostly empty array apart, since LLVM will not vectorise a loop of many stores."""
        lines, outputs = [], list(self._program.outputs)
        for array in self._program.arrays:
            slots = [output for output in outputs if output[0].array == array]
            zeros = {(slot, value) for slot, value in slots if self._steps[value].detail == "0"}
            if len(zeros) > 2 and not any(slot.each for slot, _ in slots):
                lines += [f"for i in range({len(slots)} * n):", f"    {array}[i] = 0.0"]
                outputs = [output for output in outputs if output not in zeros]
        return lines, outputs

    def _wrapped(self, loop: _Loop, lines: list[str]) -> list[str]:
        header = ["for j in range(count):", "    i = first + j"]
        lines = [*(header if self._scratch else ["for i in range(n):"]), *_indented(lines)]
        return ["for a in range(m):", *_indented(lines)] if loop.each else lines

    def _statements(self, loop: _Loop, outputs: _Outputs) -> list[str]:
        lines: list[str] = []
        names: dict[int, str] = {}
        stores = []
        for value in self._scratch:
            operation, arguments, _ = self._steps[value]
            cell = self._cell(value)
            if operation not in REDUCTIONS:
                if self._home[value] == loop:
                    stores.append(f"{cell} = {_bare(self._text(value, loop, names, lines))}")
            elif loop == self._reader(value)._replace(each=False):
                stores.append(f"{cell} = {'0.0' if operation == 'total' else '-inf'}")
            elif loop == self._reader(value):
                term = _bare(self._text(arguments[0], loop, names, lines))
                total = operation == "total"
                stores.append(f"{cell} += {term}" if total else f"{cell} = maximum({cell}, {term})")
        written = [output for output in outputs if self._writer(*output) == loop]
        if copy := self._matrix_copy(written):
            results, pattern, written = copy
            stores += [line.format(self._text(results, loop, names, lines)) for line in pattern]
        for slot, value in written:
            stores.append(f"{_element(slot)} = {_bare(self._text(value, loop, names, lines))}")
        return lines + stores

    def _matrix_copy(self, outputs: _Outputs) -> tuple[int, list[str], _Outputs] | None:
        """Find a large matrix among a routine's results that goes whole into the curvature.

        Return the results, a loop that copies it from "{}", and the other outputs. numba would
        take minutes over a statement for each entry.
        """
        picks = {
            slot.row: self._steps[value]
            for slot, value in outputs
            if slot.array == "curvature" and self._steps[value].operation == "pick"
        }
        if len(picks) < _FEWEST_COPIED:
            return None
        m, first = math.isqrt(len(picks)), picks[min(picks)]
        start = int(str(first.detail))
        square = product(range(m), repeat=2)
        if picks != {
            (2 + 2 * a) * m + b: first._replace(detail=start + a * m + b) for a, b in square
        }:
            return None
        store = f"curvature[((2 + 2 * a) * {m} + b) * n + i] = {{}}[{start} + a * {m} + b]"
        lines = [f"for a in range({m}):", *_indented([f"for b in range({m}):", f"    {store}"])]
        rest = [out for out in outputs if out[0].array != "curvature" or out[0].row not in picks]
        return first.arguments[0], lines, rest

    def _text(self, value: int, loop: _Loop, names: dict[int, str], lines: list[str]) -> str:
        """Return an expression for a value, after adding the statements that it needs."""
        operation, arguments, detail = self._steps[value]
        if operation == "number":
            return repr(literal(str(detail)))
        if self._home[value] == _BEFORE:
            loop, names, lines = _BEFORE, self._shared, self._preamble
        if value in names:
            return names[value]
        name = f"v{value}"
        if isinstance(detail, Slot):
            # No array, function or keyword ends in an underscore, so a user's name hides none.
            name, text = f"{detail.label}_", _element(detail)
        elif value in self._scratch and (self._home[value] != loop or operation in REDUCTIONS):
            text = self._cell(value)
        else:
            text = self._applied(value, [self._text(a, loop, names, lines) for a in arguments])
            once = self._uses[value] == 1 and value not in self._scratch and loop != _BEFORE
            if once and len(text) <= _LONGEST_INLINE:
                return text
        lines.append(f"{name} = {_bare(text)}")
        names[value] = name
        return name

    def _applied(self, value: int, arguments: list[str]) -> str:
        operation, _, detail = self._steps[value]
        listed = ", ".join(map(_bare, arguments))
        if isinstance(detail, Routine):
            return f"{routine_name(detail)}(({listed},))"
        if operation in _WRITTEN_OUT:
            return _WRITTEN_OUT[operation].format(*arguments)
        return f"{listed}[{detail}]" if operation == "pick" else f"{operation}({listed})"

    def _cell(self, value: int) -> str:
        row = self._scratch[value]
        slot = Slot("scratch", row)
        if self._home[value].each:
            slot = Slot("scratch", self._single_rows, row - self._single_rows, each=True)
        return _element(slot, str(_BLOCK), "j")


def _element(slot: Slot, stride: str = "n", index: str = "i") -> str:
    if slot.uniform:
        return f"{slot.array}[{slot.row}]"
    blocks = {0: "", 1: "m"}.get(slot.blocks, f"{slot.blocks} * m")
    parts = [part for part in (str(slot.row or ""), blocks, "a" * slot.each) if part]
    row = f"({' + '.join(parts)})" if len(parts) > 1 else "".join(parts)
    offset = {"": "", "1": f"{stride} + "}.get(row, f"{row} * {stride} + ")
    return f"{slot.array}[{offset}{index}]"


def _bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text
