"""A family's symbols laid out in arrays, and the numerical routines that its formulas call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from l20dsl.compiler.derivation.links import Limit, domain, root
from l20dsl.compiler.derivation.normaliser import cumulant
from l20dsl.compiler.lowering.rounding import Rounding
from l20dsl.compiler.lowering.steps import Lowering
from l20dsl.compiler.program import Program, Routine, Slot
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.components import per_component
from l20dsl.compiler.symbolic.formulas import Formulas, formulas
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.compiler.symbolic.summation import moment
from l20dsl.language.declaration import Declaration, Shape


@dataclass(frozen=True)
class Translator:
    """Lays a family's symbols out in arrays, and lowers expressions in them."""

    declaration: Declaration
    _summations: dict[type, Routine] = field(default_factory=dict, compare=False)

    @property
    def parts(self) -> Formulas:
        """The family's formulas and symbols."""
        return formulas(self.declaration)

    @property
    def any_length(self) -> bool:
        """Whether one entry of a vector stands for all its components."""
        return self.declaration.shape is Shape.ANY_LENGTH

    def slots(self, array: str, count: int, first: int = 0) -> list[Slot]:
        """Return the slots of `count` vector entries, after `first` rows of another kind."""
        if self.any_length:
            return [Slot(array, first, block, each=True) for block in range(count)]
        return [Slot(array, first + row) for row in range(count)]

    def variables(self, array: str, symbols: Sequence[sp.Symbol]) -> dict[sp.Expr, Slot]:
        """Return the slots of y, θ or η."""
        slots = zip(symbols, self.slots(array, len(symbols)), strict=True)
        return {symbol: slot._replace(label=symbol.name) for symbol, slot in slots}

    def constants(self, uniform: bool = False) -> dict[sp.Expr, Slot]:
        """Return the slots of the constants."""
        return _rows("constants", self.parts.constants, uniform)

    def lowering(
        self, inputs: Mapping[sp.Expr, Slot], variables: Sequence[sp.Symbol] = ()
    ) -> Lowering:
        """Start a program that reads these inputs."""
        return Lowering(inputs, self._call, variables)

    def inside(self, to: Lowering, limits: Sequence[Limit]) -> int | None:
        """Return a value that is 1 where all the limits hold and 0 elsewhere."""
        tests = []
        for limit in limits:
            comparison = "at_least" if limit.closed else "greater"
            test = to.step(comparison, to.value(limit.margin), to.number(0))
            if self.any_length and per_component(limit.margin):
                test = to.step("equal", to.step("total", test), to.step("length"))
            tests.append(test)
        return to.fold("multiply", tests) if tests else None

    def checked(
        self,
        to: Lowering,
        outputs: Sequence[tuple[Slot, sp.Expr]],
        limits: Sequence[Limit] = (),
    ) -> Program:
        """Return a program that writes "value", its "error" bound, and whether it is "inside"."""
        rounding = Rounding(to)
        results = [(slot, to.value(e)) for slot, e in outputs]
        results += [(slot._replace(array="error"), rounding.bound(e)) for slot, e in outputs]
        if (inside := self.inside(to, limits)) is not None:
            results.append((Slot("inside"), inside))
        return to.program("checked", (), results)

    def _call(self, function: sp.Expr) -> tuple[Routine, Sequence[sp.Expr], int] | None:
        if isinstance(function, moment):
            if function.func not in self._summations:
                self._summations[function.func] = self._summation(function)
            return self._summations[function.func], function.given, int(function.args[0])
        if isinstance(function, root):
            return self._inverse_mean, function.args[1:], int(function.args[0])
        return None

    def _summation(self, function: moment) -> Routine:
        sum_, first = function.summation, len(function.given) - len(function.parameters)
        inputs = _rows("parameters", function.parameters, True, first)
        to = self.lowering({sum_.point: Slot("points", label="point__")} | inputs)
        values = map(to.value, (sum_.log_weight, *sum_.statistics, *function.guides))
        note = "At each point: the log-weight, its statistics, and guides to its modes."
        inner, m = _inner(to, "summand", list(values), note), len(sum_.statistics)
        return Routine(sum_.method, inner, 2 + 2 * m + m * m)

    @cached_property
    def _inverse_mean(self) -> Routine:
        """The routine's arguments are the target and the constants."""
        (theta,) = self.parts.theta
        parameters = _rows("parameters", self.parts.constants, True, 1)
        to = self.lowering({theta: Slot("points", label="theta")} | parameters)
        gradient = derivative(stable(cumulant(self.declaration)), theta)
        mean, slope = to.value(gradient), to.value(derivative(gradient, theta))
        if (inside := self.inside(to, domain(self.declaration))) is not None:
            mean = to.step("choose", inside, mean, to.number("nan"))
        return Routine("root", _inner(to, "mean", [mean, slope], "phi' and phi''."), 2)


def _rows(
    array: str, symbols: Sequence[sp.Symbol], uniform: bool, first: int = 0
) -> dict[sp.Expr, Slot]:
    return {
        symbol: Slot(array, first + row, uniform=uniform, label=symbol.name)
        for row, symbol in enumerate(symbols)
    }


def _inner(to: Lowering, name: str, values: Sequence[int], note: str) -> Program:
    outputs = [(Slot("values", row), value) for row, value in enumerate(values)]
    return to.program(name, ("points", "parameters", "values"), outputs, [note])
