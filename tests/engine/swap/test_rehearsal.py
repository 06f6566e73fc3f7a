"""The second process compiles just what a first fit would."""

from problems import draw, least_squares

import l20dsl as l20
from l20dsl.engine.swap import gram, local_search, rehearsal


def test_the_rehearsal_and_a_fit_use_the_same_machine_code():
    problem = draw("gaussian")
    l20.fit(problem.X, problem.Y, least_squares, k=3)
    rehearsal.rehearse()
    for function in gram.load, local_search.search:
        assert len(function._dispatcher().signatures) == 1
