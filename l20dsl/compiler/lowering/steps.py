"""Turn sympy expressions into the steps of a program, each subexpression once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce

import sympy as sp

from l20dsl.compiler.operations import COMPUTED
from l20dsl.compiler.program import Detail, Program, Routine, Slot, Step
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.components import Reduction, length, per_component
from l20dsl.compiler.symbolic.spelling import NON_FINITE
from l20dsl.errors import DeclarationError

Call = Callable[[sp.Expr], tuple[Routine, Sequence[sp.Expr], int] | None]
"""For a numerically defined function: its routine, the routine's arguments, and which result."""

_LARGEST_UNROLLED_POWER = 16
_NAMED = (sp.pi, sp.E, sp.EulerGamma, *NON_FINITE.values())


class Lowering:
    """A program under construction. A value is the index of the step that computes it.

    `inputs` maps symbols, or whole expressions, to the slots that hold them. Operands that are
    free of `variables` are combined first, so that an input can stand for them together.
    """

    def __init__(
        self, inputs: Mapping[sp.Expr, Slot], call: Call, variables: Sequence[sp.Symbol] = ()
    ) -> None:
        self.inputs, self.call, self._variables = inputs, call, variables
        self._steps: dict[Step, int] = {}
        self._values: dict[sp.Expr, int] = {}

    def step(self, operation: str, *arguments: int, detail: Detail = None) -> int:
        """Return the value of an operation, adding a step unless there is one already."""
        if operation in ("add", "multiply"):
            arguments = tuple(sorted(arguments))
        step = Step(operation, arguments, detail)
        return self._steps.setdefault(step, len(self._steps))

    def number(self, text: object) -> int:
        """Return the value of a literal, such as 2, "1/3", "pi" or "inf"."""
        return self.step("number", detail=str(text))

    def fold(self, operation: str, values: Iterable[int]) -> int:
        """Combine values from left to right."""
        return reduce(lambda a, b: self.step(operation, a, b), values)

    def value(self, expression: sp.Expr) -> int:
        """Return the value of an expression."""
        if expression not in self._values:
            self._values[expression] = self._lower(expression)
        return self._values[expression]

    def program(
        self,
        name: str,
        arrays: Sequence[str],
        outputs: Sequence[tuple[Slot, int]],
        notes: Sequence[str] = (),
    ) -> Program:
        """Return the steps that these outputs need."""
        steps = list(self._steps)
        needed = {value for _, value in outputs}
        for index in reversed(range(len(steps))):
            if index in needed:
                needed.update(steps[index].arguments)
        place = {index: new for new, index in enumerate(sorted(needed))}
        kept = [
            steps[index]._replace(arguments=tuple(place[a] for a in steps[index].arguments))
            for index in place
        ]
        results = tuple((slot, place[value]) for slot, value in outputs)
        return Program(name, tuple(arrays), tuple(kept), results, tuple(notes))

    def _lower(self, expression: sp.Expr) -> int:
        if expression in self.inputs:
            return self.step("input", detail=self.inputs[expression])
        if expression == length:
            return self.step("length")
        if expression.is_Rational or expression.is_Float or expression in _NAMED:
            return self.number(expression)
        if expression.is_infinite and expression.is_extended_real and expression.is_Atom:
            return self.number(float(expression))
        if isinstance(expression, p.held):
            return self.value(expression.args[0])
        if expression.is_Add or expression.is_Mul:
            if self._is_negation(expression):
                return self.step("negative", self.value(-expression))
            return self._sum(expression) if expression.is_Add else self._product(expression)
        if expression.is_Pow:
            return self._power(*expression.args)
        if called := self.call(expression):
            routine, arguments, index = called
            results = self.step("call", *map(self.value, arguments), detail=routine)
            return self.step("pick", results, detail=index)
        return self._function(expression)

    def _is_negation(self, expression: sp.Expr) -> bool:
        """Sharing x with −x lets f(x) and f(−x) share their exponential."""
        if all(term.could_extract_minus_sign() for term in sp.Add.make_args(expression)):
            return True
        return expression.is_Add and (-expression in self._values or -expression in self.inputs)

    def _sum(self, expression: sp.Expr) -> int:
        first, *others = sorted(
            operands(expression, self._variables), key=lambda term: term.could_extract_minus_sign()
        )
        value = self.value(first)
        for term in others:
            if term.could_extract_minus_sign():
                value = self.step("subtract", value, self.value(-term))
            else:
                value = self.step("add", value, self.value(term))
        return value

    def _product(self, expression: sp.Expr) -> int:
        factors = sorted(operands(expression, self._variables), key=per_component)
        # An indicator switches off a formula that may be undefined where it does not apply.
        switches, others = sp.sift(factors, lambda f: isinstance(f, p.Indicator), binary=True)
        if switches and others:
            parts = (self.fold("multiply", map(self.value, part)) for part in (switches, others))
            return self.step("times", *parts)
        return self.fold("multiply", map(self.value, factors))

    def _power(self, base: sp.Expr, power: sp.Expr) -> int:
        if not (2 * power).is_Integer or abs(power) > _LARGEST_UNROLLED_POWER:
            return self.step("power", self.value(base), self.value(power))
        value = self.value(base)
        if not power.is_Integer:
            value = self.step("sqrt", value)
        if power < 0:
            value = self.step("divide", self.number(1), value)
        return self.fold("multiply", [value] * abs(power.p))

    def _function(self, function: sp.Expr) -> int:
        name, arguments = type(function).__name__.lower(), function.args
        if isinstance(function, p.peak):
            return self.fold("maximum", map(self.value, arguments))
        if isinstance(function, p.Differentiated):
            # A value shares the run that finds the derivatives in the last argument.
            places = function.places or (len(arguments) - 1,)
            along = self.number(places[0]), self.number(places[-1])
            parts = self.step(function.record.name, *along, *map(self.value, arguments))
            return self.step("pick", parts, detail=(0, 1, 3)[len(function.places)])
        if isinstance(function, sp.polygamma) and arguments[0] < 2:
            name, arguments = ("digamma", "trigamma")[arguments[0]], arguments[1:]
        if name not in COMPUTED and not isinstance(function, Reduction):
            raise DeclarationError(f"the compiler does not cover {name}, in {function}")
        return self.step(name, *map(self.value, arguments))


def operands(expression: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """Split a sum or product into its number, its part free of `variables`, and the others."""
    numbers, rest = sp.sift(expression.args, lambda part: part.is_number, binary=True)
    varying, free = sp.sift(rest, lambda part: part.has(*variables), binary=True)
    if numbers or varying:
        return [*numbers, *([expression.func(*free)] if free else []), *varying]
    return free
