"""Past each stated limit comes a clear refusal, in a process short of memory and time."""

import json
import os
import subprocess
import sys

import pytest

import l20dsl as l20

CAPPED = """
import json, resource, sys
import l20dsl as l20
from l20dsl.model.specification import find_family

def family(h="1", **parts):
    l20.Family("f", **{"support": l20.counts, "T": "y", "h": h} | parts).kernel

def columns(terms):
    l20.Model(l20.families.gaussian(l20.dense(terms)).observe("y")).fit({"a": [1, 2], "y": [3, 5]})

def file(size=0, text=""):
    with open("input", "w") as out:
        out.write(text)
        out.truncate(size or len(text))
    return "input"

resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for call in json.load(sys.stdin):
    try:
        print(json.dumps(f"accepted: {eval(call)!r:.60}"))
    except (l20.DataError, l20.DeclarationError) as error:
        print(json.dumps(str(error)))
"""
REFUSALS = {
    "family('y + ' * 10**7 + 'y')": "over the limit of 10000",
    "family('exp(' * 100 + 'y' + ')' * 100)": "more than 40 deep",
    "family('(' * 4000 + 'y' + ')' * 4000)": "cannot read",
    "family('(y + 3 == y**999)')": "degree over 50",
    "family('log(y**49*y**49 - y - 3)')": "degree over 50",
    "family('Abs(exp(999*log(y)) - y - 3)')": "degree over 50",
    "family('sqrt(beta(sech(1e100), y > 9))**cot(y)')": "too near 0",
    "family(mean='beta(nan, 1e100 - nan) >= floor(inf)')": "unknown symbol 'nan'",
    "family('9**9**9')": "over 1000",
    "family('1' + '0' * 4000)": "outside the range",
    "family('Piecewise((1, ' * 30 + 'y > 0' + '), (0, True)) > 0' * 30)": "inside another",
    "family('Piecewise((1, ' + '0 < ' * 2000 + 'y), (0, True))')": "more than 40 deep",
    "find_family('poisson' + '.hurdle()' * 1200, {})": "cannot read the family",
    "family(T=['y'] * 10**6)": "over 256",
    "family(support=[l20.integers(0, 10**4)] * 2, T=['y1', 'y2'])": "at most 1,048,576",
    "l20.sparse('log(a) + ' * 10**6 + 'a')": "over the limit of 10000",
    "l20.sparse('((a + b + c + d)**10)**10')": "more than 20000 terms",
    "columns('hyp1f1(2, 0.5, 1e30*a)')": "finite",
    "l20.sparse('bs(a, df=999999999)')": "from 1 to 200",
    "l20.load(file(2**30 + 1))": "over the limit of 1024 MB",
    "l20.load(file(text='[' * 10**6))": "nested too deeply",
    "l20.load(file(text='9' * 10**6))": "not a saved fit",
    "l20.Model.load(file(2**24 + 1))": "over the limit of 16 MB",
    "l20.Model.load('/dev/zero')": "over the limit of 16 MB",
    "l20.Model.load(file(text='a = ' + '{a = ' * 10**6))": "nested too deeply",
    "l20.Model.load(file(text='a.' * 10**5 + 'a = 1'))": "nested too deeply",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_each_limit_gives_a_quick_refusal(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps(list(REFUSALS)),
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves address space
    )
    messages = dict(zip(REFUSALS, map(json.loads, done.stdout.splitlines()), strict=False))
    assert done.returncode == 0, (list(REFUSALS)[len(messages) :][:1], done.stderr[-500:])
    assert {call: text for call, text in messages.items() if REFUSALS[call] not in text} == {}


@pytest.mark.parametrize(
    ("call", "value"), [("gammaincc(1e9, 1e9)", 0.5), ("betaincc(0.5, 1e100, 0.5)", 0.0)]
)
def test_an_incomplete_function_of_huge_numbers_has_its_value(call, value):
    family = l20.Family(
        "shifted", support=l20.reals, loss=f"(y - mu - {call})**2", parameters={"mu": l20.reals}
    )
    fit = l20.fit([[0.0], [1.0], [2.0]], [1.0, 2.0, 3.0], family, k=0)
    assert fit.intercept == pytest.approx(2 - value, abs=1e-4)
