"""Newton's method for a shrinking penalty, on the face where it is smooth.

That face keeps the zero rows at zero, the coefficients on their bounds there, and the largest
coefficients of a row tied under the maximum norm.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.glm.information import information
from l20dsl.engine.proximal.rules import GroupLasso
from l20dsl.engine.proximal.smooth import Point
from l20dsl.engine.proximal.step import no_higher

_DAMPING = 1e-14  # of the diagonal, against rounding
_TRUST = 0.5  # of ‖gradient‖/‖B‖, in the damping
_STIFF = 1e8  # times the loss's curvature, to hold a tie; more loses the step to rounding
_MOST_CELLS = 3e7  # of the matrices that a Newton step holds


def newton_cost(point: Point) -> float:
    """Return about how many proximal steps cost as much as one Newton step."""
    (d, w), n, s = point.coef.shape, point.score.shape[1], len(point.columns)
    m = max(block.m for block in point.working.problem.blocks)
    if (d + m * m) * s * s > _MOST_CELLS:
        return np.inf
    return d * m * s * s * (n + (m + 3) * s) / (4 * d * w * n + 1e6)


def newton_step(point: Point, rule: GroupLasso) -> Point | None:
    """Take a damped Newton step, projected back onto the face. Returns None if nothing is gained.

    The lengths tried include the one at which the step first leaves the face.
    """
    smooth, working, coef, norms = point.smooth, point.working, point.coef, rule.norms(point)
    normal, across = rule.face(point)
    radii = np.where(point.active, working.total((normal * coef).sum(axis=0)), 1.0)
    outward = normal * working.each(norms / radii, 0.0)  # the gradient of each row's norm
    _, slopes, bends = rule.curve(norms)
    free = (
        smooth.enters
        if smooth.limits is None
        else smooth.enters & (coef != smooth.limits[:, None]).all(axis=0)
    )
    gradient = (point.gradient + outward * working.each(slopes, 0.0)) * free
    step = _direction(point, gradient, free, normal, across, bends)
    if step is None:
        return None
    growth = working.total((outward * step).sum(axis=0))
    loose = free & (normal == 0) & working.each(point.active, False)  # below their row's largest
    level, rise = working.each(norms, 0.0), working.each(growth, 0.0)
    vanishing = _reach(norms, -growth)
    ends = [vanishing, *(_reach(level - s * coef, s * step - rise)[loose] for s in (-1, 1))]
    if smooth.limits is not None:
        ends += [_reach(coef - smooth.limits[0], -step), _reach(smooth.limits[1] - coef, step)]
    first = min(float(end.min(initial=1.0)) for end in ends) * (1 + 1e-12)
    for length in (*(x for x in (1.0, 0.1) if x > first), *(first * 0.3 ** np.arange(12))):
        cap = np.where(loose, level + length * rise, np.inf)
        moved = (coef + length * step).clip(-cap, cap) * working.each(vanishing > length, True)
        if no_higher(trial := smooth.at(smooth.clip(moved)), point, rule):
            return trial
    return None


def _reach(distance: Floats, speed: Floats) -> Floats:
    return np.divide(distance, speed, out=np.full(speed.shape, np.inf), where=speed > 0)


@np.errstate(invalid="ignore", over="ignore")  # at the domain's edge H can be infinite
def _direction(
    point: Point, gradient: Floats, free: Bools, normal: Floats, across: Floats, bends: Floats
) -> Floats | None:
    """Return Newton's step, (d, w), or None if it does not descend.

    A row's penalty has the Hessian D·(I − u·uᵀ) + p″·u·uᵀ, for its unit `normal` u and its
    curvature D `across` it. Let U have a column u for each group. The whole Hessian is then
    M − U·(D − p″)·Uᵀ, where M = H + D has a block for each response. Woodbury's identity inverts it
    by way of I − (D − p″)·Uᵀ·M⁻¹·U, which is formed without cancellation as Uᵀ·(H + p″)·M⁻¹·U plus
    the part of each ‖u‖² that is not `free`. Where p″ spoils the descent, it is left out.
    """
    columns, active, members = point.columns, point.active, point.membership
    gradient, free, normal = gradient[:, columns], free[:, columns], normal[:, columns]
    across, bends, k = across[active], bends[active], members.shape[1]
    held = np.square(normal * ~free).sum(axis=0) @ members
    if np.isinf(across).any():  # tied coefficients move together, so only their sum pulls
        along = (normal * gradient).sum(axis=0) @ members * (held == 0)
        gradient = np.where(normal != 0, normal * (members @ along), gradient)
        across = np.full(k, _STIFF / point.long_step)
    diagonal, capacitance = (normal != 0) * (members @ across), np.diag(held)
    # Levenberg's damping keeps a step among collinear columns near the size of B.
    size = np.linalg.norm(point.coef[:, columns] * members.any(axis=1))
    damping = _TRUST * np.linalg.norm(gradient) / size if size else 0.0
    projected, solved = np.zeros((k, 1 + k)), []
    try:
        for rows, H in _information(point):
            H *= free[rows].ravel() * free[rows].ravel()[:, None]
            H += np.diag(_DAMPING * H.diagonal() + (H.diagonal() <= 0) + damping)
            U = ((normal * free)[rows, :, None] * members).reshape(len(H), k)
            targets = np.column_stack((gradient[rows].ravel(), U))
            solved.append(np.linalg.solve(H + np.diag(diagonal[rows].ravel()), targets))
            capacitance += U.T @ H @ solved[-1][:, 1:]
            projected += U.T @ solved[-1]
        for bend in (bends, 0 * bends) if bends.any() else (bends,):
            system = capacitance + bend[:, None] * projected[:, 1:]
            mix = np.append(1.0, np.linalg.solve(system, (across - bend) * projected[:, 0]))
            own = -np.concatenate([both @ mix for both in solved]).reshape(gradient.shape)
            if -np.vdot(own, gradient) > 1e-24 * abs(point.value):
                step = np.zeros_like(point.coef)
                step[:, columns] = own
                return step
    except np.linalg.LinAlgError:
        pass  # the minimiser on these rows is not unique, which gradient steps do not mind
    return None


def _information(point: Point) -> Iterator[tuple[slice, Floats]]:
    """Yield each response's rows of the coefficients, and its H, (m·s, m·s).

    H is the kernel's curvature with the ridge, made definite along directions of no effect.
    """
    smooth, s, top = point.smooth, len(point.columns), 0
    A, solution = point.working.values[point.columns], point.solution()
    for block, estimate in zip(point.working.problem.blocks, solution.estimates, strict=True):
        pinned = np.kron(block.null_space.T @ block.null_space, np.diag(block.sliding(s)))
        for r in range(block.q):
            rows = slice(top, top := top + block.m)
            parts = information(block, estimate, r, A, observed=False, held=True)
            H = parts.summed(block.weights_of(r), A) + pinned * block.totals[r]
            yield rows, H + np.diag(smooth.ridge[rows, point.columns].ravel())
