"""Where Newton's method starts, and where it starts again if the likelihood is not convex."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.coefficients import Columns, fit_coefficients, loss_at
from l20dsl.engine.glm.constants import from_line
from l20dsl.engine.glm.joint import fit_constants, objectives, set_constants
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import CONVERGED, SEPARATED, Estimate
from l20dsl.errors import DataError

_QUANTILES = 32  # of y, on which candidates are ranked
_DRAWS = 256  # enough to pair the right location with the right scale several times over
_FINALISTS = 3
_FLAT = 1e-4  # an observation's curvature, below which it says nothing of η
_SEPARATE = 6  # the most components of η that get candidates of their own


def first_guess(block: Block, columns: Columns, ridge: float) -> Estimate:
    """Return the point on the fixed columns from which a block's fits start.

    An exponential family's kernel matches moments. Any other likelihood says nothing of what its
    parameters mean, so they try values that the location and spread of y suggest.
    """
    start, weights = Estimate.at_zero(block, len(columns.A), ridge), block.weights.max(axis=0)
    if columns.intercept:
        with contextlib.nullcontext() if block.kernel.fisher else contextlib.suppress(DataError):
            start.coef[:, :, 0] = block.kernel.start(block.y, block.constants, weights)
        if block.offset.shape[2]:
            start.coef[:, :, 0] -= np.average(block.offset, 2, weights)
            if block.kernel.fisher and not block.kernel.convex:
                _allow_for_offset(block, columns, start)
    if block.kernel.fisher or block.dispersion_only:
        return start
    start.constants = start.constants.copy()
    for at, one, own in _each(block, start, range(block.q)):
        own.loss[:], own.base[:] = np.inf, 0
        if block.kernel.convex:
            _keep_best(one, columns, own, [own.copy()])
        if own.loss[0] == np.inf or own.status[0] or own.edge[0]:
            _keep_best(one, columns, own, _finalists(one, columns, own))
        if columns.intercept and _is_flat(one, columns.A, own):
            _leave_plateau(one, columns, own)
        start.status[at], start.edge[at] = 0, False
    for c in block.unknown:
        if c.shared:
            start.constants[:, c.place] = np.median(start.constants[:, c.place])
    set_constants(block, start, start.constants)
    return start


def _allow_for_offset(block: Block, columns: Columns, start: Estimate) -> None:
    """Shift the intercepts to the best of a few points within the offset's range.

    From a start that is worse than a plateau of the loss, one step can land there and stay.
    """
    shifts = np.ptp(block.offset) * np.array([0, 1, -1, 2, -2, 4, -4]) / 8
    eta = block.etas(start.coef, columns.A)
    losses = [block.sums(evaluate_block(block, start.terms, eta + shift)[0]) for shift in shifts]
    start.coef[:, :, 0] += shifts[np.argmin(losses, axis=0), None]


def is_benign(block: Block) -> bool:
    """Return whether a block's converged fits are to be trusted, with no other start tried."""
    return block.kernel.fisher or block.kernel.convex


def has_run_off(block: Block, A: Floats, estimate: Estimate, r: int) -> bool:
    """Return whether a non-convex response has diverged to where no row has any curvature.

    Such a point says nothing of which column would help, and need not be the infimum.
    """
    if block.kernel.convex or estimate.status[r] != SEPARATED:
        return False
    return _is_flat(block.part(slice(r, r + 1)), A, estimate.part(slice(r, r + 1)))


def _is_flat(one: Block, A: Floats, own: Estimate) -> bool:
    """Whether the loss has no curvature at all, even on the scale of η's own size."""
    eta = one.etas(own.coef, A)
    size = 1 + np.square(eta).mean()
    return evaluate_block(one, own.terms, eta)[1] * size < _FLAT * one.totals[0]


def _leave_plateau(one: Block, columns: Columns, own: Estimate) -> None:
    """Move the intercept to the likeliest candidate at which the loss has curvature."""
    trials = []
    for change in _candidates(one, own, one.y[0], True)[0]:
        trials.append(trial := own.copy())
        trial.coef[0, :, 0] += change
        trial.loss[0] = loss_at(one, columns, trial)
    bent = [t for t in trials if t.loss[0] < np.inf and not _is_flat(one, columns.A, t)]
    own.coef[:] = min(bent, key=lambda trial: trial.loss[0], default=own).coef


def escape(block: Block, columns: Columns, estimate: Estimate, cold: Floats, fixed: int) -> None:
    """Refit the responses that have run off, from steep slopes on each of the last few columns."""
    stuck = [
        r
        for r in estimate.status.nonzero()[0].tolist()
        if has_run_off(block, columns.A, estimate, r)
    ]
    for at, one, own in _each(block, estimate, stuck):
        starts = []
        for j in range(max(fixed, len(columns.A) - _FINALISTS), len(columns.A)):
            for slope in (1.0, -1.0, 4.0, -4.0):
                starts.append(trial := own.copy())
                trial.coef[:] = cold[at]
                trial.coef[0, block.enters[:, -1], j] = slope
                trial.coef[0, :, 0] -= columns.intercept * (slope * columns.A[j]).max()
        _keep_best(one, columns, own, starts, held=True)


def reconsider(block: Block, columns: Columns, estimate: Estimate, start: Estimate) -> None:
    """Refit from other points, in case a neighbour has led a response to a local optimum.

    They are the first guess and its rivals, and the fit with each real constant, such as a
    skewness, mirrored.
    """
    if (
        block.dispersion_only
        or any(c.shared for c in block.unknown)
        or (block.kernel.convex and not block.unknown)
    ):
        return
    doubtful = estimate.status >= (SEPARATED if is_benign(block) else CONVERGED)
    for at, one, own in _each(block, estimate, (doubtful & (estimate.slack == 0)).nonzero()[0]):
        fresh = start.part(at).copy()
        fresh.coef = np.pad(fresh.coef, [(0, 0), (0, 0), (0, len(columns.A) - fresh.coef.shape[2])])
        starts = [fresh, *([] if is_benign(block) else _finalists(one, columns, fresh))]
        for c in block.unknown:
            if c.lo == -c.hi and len(block.unknown) <= _SEPARATE:
                starts.append(trial := own.copy())
                value = trial.constants[0, c.place, 0]
                trial.constants[0, c.place] = from_line(-1.0 if value > 0 else 1.0, c)
        _keep_best(one, columns, own, starts)


def _each(
    block: Block, estimate: Estimate, responses: Iterable[int]
) -> Iterator[tuple[slice, Block, Estimate]]:
    for r in responses:
        at = slice(r, r + 1)
        yield at, block.part(at), estimate.part(at)


def _keep_best(
    one: Block, columns: Columns, best: Estimate, starts: Iterable[Estimate], held: bool = False
) -> None:
    """Fit one response from each start, and let a better finite optimum replace `best`."""
    for trial in starts:
        set_constants(one, trial, trial.constants)
        if not np.isfinite(trial.base[0] + loss_at(one, columns, trial)):
            continue
        guess = trial.coef.copy()
        fit_coefficients(one, columns, trial)
        if one.unknown and not held:
            fit_constants(one, columns, trial)
        old, new = (objectives(e, columns.intercept)[0] for e in (best, trial))
        finite = trial.status[0] != SEPARATED
        if new < old - 1e-7 and (finite or old == np.inf):
            trial.slack[:], trial.coef = 0, trial.coef if finite else guess
            best.take_over(slice(None), trial)


def _finalists(one: Block, columns: Columns, start: Estimate) -> list[Estimate]:
    """Return the most likely few combinations of candidate intercepts and constants."""
    rows = np.flatnonzero(one.weights[0])
    rows = rows[np.argsort(one.y[0].sum(axis=0)[rows], kind="stable")]
    rows = rows[np.linspace(0, len(rows) - 1, min(_QUANTILES, len(rows))).round().astype(int)]
    options = _candidates(one, start, one.y[0][:, rows], columns.intercept)
    rng = np.random.default_rng(0)
    draws = np.column_stack([rng.choice(values, _DRAWS) for values in options])
    draws[0] = [values[0] for values in options]
    for last in (False, True):
        draws = np.unique(draws, axis=0)
        leaders = draws[np.argsort(_losses(one, start, rows, draws), kind="stable")[:_FINALISTS]]
        if not last:
            changed = [(j, value) for j, values in enumerate(options) for value in values]
            draws = np.array(
                [[*x[:j], value, *x[j + 1 :]] for x in leaders for j, value in changed]
            )
    finalists = [start.copy() for _ in leaders]
    for trial, point in zip(finalists, leaders, strict=True):
        eta, trial.constants = _laid_out(one, start, point[None])
        trial.coef[:, :, :1] += eta[:, :, None] * columns.intercept
    return finalists


def _candidates(one: Block, start: Estimate, y: Floats, intercept: bool) -> list[Floats]:
    """Return the values to try for each intercept's change, and then for each unknown constant."""
    centre, size = np.median(y), np.abs(y).mean() or 1.0
    spread = np.median(np.abs(y - centre)) or y.std() or 1.0
    places = [centre, y.min() - spread, y.max() + spread]
    sizes = np.array([spread, spread**2, 1 / spread, size, 1 / size, 3.0])
    etas = np.array([0.0, *places, *np.log(sizes)])
    options = []
    for a in range(one.m if one.m <= _SEPARATE else 1):
        own = (
            etas - start.coef[0, a, 0] - one.offset[0, a].sum() / one.y.shape[2]
            if intercept
            else []
        )
        options.append(np.append(0.0, own))
    for c in one.unknown:
        plain = [start.constants[0, c.place, 0], from_line(-1.0, c), from_line(1.0, c)]
        options.append(np.array([*plain, *(v for v in (*places, *sizes) if c.lo < v < c.hi)]))
    return options


def _laid_out(one: Block, start: Estimate, draws: Floats) -> tuple[Floats, Floats]:
    """Return the change of η, (draws, m), and the constants, (draws, c, n or 1)."""
    first = draws.shape[1] - len(one.unknown)
    constants = start.constants.repeat(len(draws), axis=0)
    constants[:, [c.place for c in one.unknown]] = draws[:, first:, None]
    return np.broadcast_to(draws[:, :first], (len(draws), one.m)), constants


def _losses(one: Block, start: Estimate, rows: Ints, draws: Floats) -> Floats:
    """Return −loglik on these rows at each draw, or +inf."""
    change, constants = _laid_out(one, start, draws)
    constants = constants[:, :, rows] if constants.shape[2] > 1 else constants
    terms, base = one.kernel.prepare(one.y[:, :, rows].repeat(len(draws), axis=0), constants)
    eta = change[:, :, None] + start.coef[:, :, :1].sum(axis=2, keepdims=True)
    eta = eta + (one.offset[:, :, rows] if one.offset.shape[2] else np.zeros(len(rows)))
    loss = one.kernel.evaluate(np.hstack(list(eta)), np.hstack(list(terms)))[0].reshape(base.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        totals = (loss + base).sum(axis=1)
    return np.where(np.isfinite(totals), totals, np.inf)
