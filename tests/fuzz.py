"""Seeded fuzzing of the parsers and loaders: `python tests/fuzz.py TARGET SECONDS [SEED]`.

Every input must end quickly in a result, a `DataError` or a `DeclarationError`, with no warning.
The first input to fail at each place in the code is printed with its seed, which replays it.
"""

import argparse
import faulthandler
import functools
import json
import random
import re
import resource
import signal
import sys
import tempfile
import time
import tomllib
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import tomli_w

import l20dsl as l20
from l20dsl import families
from l20dsl.language.declaration import LINKS
from l20dsl.language.functions import FUNCTIONS
from l20dsl.language.terms import expressions
from l20dsl.model.specification import find_family

CPU_SECONDS, MEMORY = 10, 3 << 30
FORMATS = sorted((Path(__file__).parent / "results" / "storage").glob("format[0-9]*"))
NEW_DATA = json.loads((FORMATS[0] / "expected.json").read_text())["data"]
TABLE = {name: np.random.default_rng(ord(name)).uniform(1, 3, 30) for name in "abc"}
TABLE |= {"g": list("pqr") * 10, "fat (%)": np.arange(30) % 4}
CATALOGUE = [getattr(families, name) for name in families.__all__]

NUMBERS = ["0", "1", "2", "3", "0.5", "-1", "999", "1e100", "1e-100", "1e999", "9" * 30]
PIECES = [
    *"()[]{},.:;=<>!&|~+-*/^%`'\"\\#@ \n\0é²٣ｙ\ud800",
    *NUMBERS,
    *("**", "lambda", " and ", " if ", "True", "None", "__import__", "v0_", "f0", "1j", "%in%"),
]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 2**31 - 1, 10**400, 0.5, 1e308, -1e308, 5e-324),
    *("", "nan", "inf", "-inf", "\ud800", "self", "a", "site", "reals", "classes", "log"),
    *([], [[]], [0], ["a", "a"], [None], {}, {"": {}}),
]


def arithmetic(rng, names, functions, depth=4):
    def part():
        return arithmetic(rng, names, functions, depth - 1)

    if depth <= 0 or (choice := rng.random()) < 0.2:
        return rng.choice(names if rng.random() < 0.6 else NUMBERS)
    if choice < 0.6:
        return f"({part()} {rng.choice([*'++--**//', '**', '**', '<', '>=', '=='])} {part()})"
    name = rng.choice(sorted(functions))
    return f"{name}({', '.join(part() for _ in range(rng.choice(FUNCTIONS[name].arity)))})"


def terms(rng, depth=3):
    if depth and rng.random() < 0.6:
        operator = rng.choice([*"+++-:*/", " %in% "])
        power = rng.choice(["", "", "", "**2", "^9"])
        return f"({terms(rng, depth - 1)}{operator}{terms(rng, depth - 1)}){power}"
    x = arithmetic(rng, [*"abcg", "`fat (%)`"], expressions.ELEMENTWISE, rng.choice([0, 0, 0, 2]))
    n, m = rng.choices(NUMBERS, k=2)
    spline = rng.choice(["bs", "cr", "ns", "cc"])
    option = rng.choice(["df", "df", "degree", "lower_bound", "upper_bound"])
    return rng.choice(
        [
            *(x, x, f"I({x})", f"scale({x})", f"poly({x}, {n})", f"poly({x}, {n}, raw=True)"),
            *(f"C({x}, levels=[{n}, 'p'])", f"C({x}, baseline={n})", f"I({x} == 'p')"),
            *(f"C({x}, min_count={n})", f"C({x}, min_count={n}, levels=[{m}, 'p'])"),
            *(f"{spline}({x}, {option}={n})", f"{spline}({x}, knots=[{n}], {option}={m})"),
        ]
    )


def mutate_text(rng, text):
    tokens = re.findall(r"\w+|\W", text) or [""]
    i = rng.randrange(len(tokens))
    j = i + rng.choice([0, 1, 1, 3])
    repeated = tokens[i : j + 1] * rng.choice([2, 30, 1000])
    tokens[i:j] = rng.choice([[], [rng.choice(PIECES)], [rng.choice(tokens)], repeated])
    return "".join(tokens)


def perhaps_mutated(rng, text):
    return mutate_text(rng, text) if rng.random() < 0.3 else text


def slots(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from slots(node[key])


def mutate_record(rng, record):
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        everywhere = list(slots(record))
        named = [slot for slot in everywhere if isinstance(slot[0], dict)]
        if not named:
            break
        (node, key), (other, its_key) = (
            rng.choice(rng.choice([everywhere, named])),
            rng.choice(named),
        )
        if (choice := rng.random()) < 0.15:
            del node[key]
        elif choice < 0.4 and isinstance(node[key], str):
            node[key] = rng.choice([mutate_text(rng, node[key]), terms(rng)])
        else:
            key = its_key if choice > 0.9 and isinstance(node, dict) else key
            value = other[its_key] if choice > 0.7 else rng.choice(VALUES)
            node[key] = json.loads(json.dumps(value))
    return record


def calls(rng, family):
    """Return up to three combinators, as they would follow the family's name."""

    def call():
        n, m = rng.choices(NUMBERS, k=2)
        constant = rng.choice([*family.declaration.constant_names, "inflation"])
        ends = rng.choice([f"lo={n}", f"hi={n}", f"lo={n}, hi={m}"])
        return rng.choice(
            [
                *(f".truncated({ends})", f".censored({ends})", ".hurdle()", f".inflated({n})"),
                *(f".inflated({n}, {m})", f".modelling({constant})", f".sharing({constant})"),
                *(f".with_link({rng.choice(sorted(LINKS))})", f".given({constant}={n})"),
            ]
        )

    return "".join(call() for _ in range(rng.randint(0, 3)))


def family_formula(rng, file):
    record = rng.choice(CATALOGUE).to_dict()
    if parameters := record.get("parameters"):
        part = rng.choice(["logpdf" if "logpdf" in record else "loss", "cdf", "mean", "domain"])
        names = ["y", *parameters]
    else:
        part = rng.choice(["h", "T", "phi", "domain", "mean", "cdf"])
        names = ["y"] * (part in ("h", "T", "cdf")) + ["theta"] * (part not in ("h", "T"))
    names += [*record.get("constants", ()), *["inf", "nan"] * (part == "mean")]
    text = arithmetic(rng, names, FUNCTIONS, rng.randint(1, 6)) + " > 0" * (part == "domain")
    record[part] = perhaps_mutated(rng, text)
    yield record
    family = l20.Family.from_dict(record)
    assert l20.Family.from_dict(family.to_dict()) == family
    family._repr_latex_()  # builds every formula in sympy


def model_formula(rng, file):
    yield (text := perhaps_mutated(rng, terms(rng)))
    model = l20.Model(families.gaussian.given(variance=1)(l20.sparse(text)).observe("y"))
    model.simulate(TABLE, {"y": dict.fromkeys(model.columns(TABLE)[:3], 0.0)})


def combined_family(rng, file):
    name = rng.choice(families.__all__)
    yield (text := perhaps_mutated(rng, name + calls(rng, getattr(families, name))))
    family = find_family(text, {})
    assert l20.Family.from_dict(family.to_dict()) == family
    repr(family), family._repr_latex_()


def formula(rng, file):
    return rng.choice([family_formula, model_formula, combined_family])(rng, file)


@functools.cache
def saved_fits():
    """Return the fixtures of each format, and fits with the parts that those lack."""
    files = [folder / name for folder in FORMATS for name in ("model.json", "arrays.json")]
    texts = [file.read_text() for file in files]
    rng, n = np.random.default_rng(0), 60
    data = {name: rng.normal(size=n) for name in ("a", "b", "c", "y")}
    data |= {"site": rng.choice(["north", "south"], n), "w": rng.uniform(1, 2, n)}
    data |= {"time": rng.exponential(size=n), "dead": np.arange(n) % 3 > 0}
    data |= {"grade": np.arange(n) % 4, "ward": np.arange(n) // 2}
    data["a"][0] = data["y"][1] = np.nan
    terms = l20.sparse("a + b + C(site, min_count=2)")
    model = l20.Model(
        families.cox(terms).observe("time", event="dead"),
        families.ordinal(terms).observe("grade"),
        families.gaussian.censored(lo=0)(terms, variance=l20.dense("c")).observe("y"),
        weights="w",
        clusters="ward",
        missing="fill",
    )
    X = {name: data[name] for name in "abc"}
    fits = (
        model.fit(data, k=3),
        l20.infer(X, data["time"], families.weibull, event=data["dead"], missing="fill", k=2),
    )
    with tempfile.TemporaryDirectory() as folder:
        for fit in fits:
            fit.save(file := Path(folder, "fit.json"))
            texts.append(file.read_text())
    return texts


def saved_fit(rng, file):
    record = json.loads(rng.choice(saved_fits()))
    declared = json.dumps(record.get("family") or record["model"]["families"])
    if rng.random() < 0.1:
        text = mutate_text(rng, json.dumps(record))
    else:
        text = json.dumps(mutate_record(rng, record))
    yield text
    file.write_text(text, errors="surrogatepass")
    fit = l20.load(file)
    repr(fit), fit.summary(), fit._repr_html_()
    if "\\ud800" in text:  # a lone surrogate is valid in a name, but pandas cannot hold one
        return
    fit.to_frame()
    if declared in text:  # a new family would take seconds to compile
        fit.predict(NEW_DATA)
        fit.intervals(naive=True)


def specification(rng, file):
    record = tomllib.loads((rng.choice(FORMATS) / "model.toml").read_text())
    record["families"]["other"] = rng.choice(CATALOGUE).to_dict()
    record["observe"][2] |= {"family": "other", "link": "canonical"}
    record["observe"][3]["components"] = [{"dense": record["observe"][3].pop("dense")}, {}]
    name = rng.choice(families.__all__)
    family = getattr(families, name)
    record["observe"].append({"responses": "time", "family": name + calls(rng, family)})
    extras = {"event": "dead", "predictors": {"scale": {"dense": "b"}}, "sparse": True}
    record["observe"][-1] |= rng.sample(sorted(extras.items()), rng.randint(0, 2))
    record |= {"weights": "w", "repeats": "copies", "clusters": "ward id", "missing": "fill"}
    record["sparse"] = {"formula": record["sparse"], "rest": True, "without": ["id"]}
    if rng.random() < 0.3:
        text = mutate_text(rng, tomli_w.dumps(record))
    else:
        no_null = json.dumps(mutate_record(rng, record)).replace("null", "NaN")
        text = tomli_w.dumps(json.loads(no_null))
    yield text
    file.write_text(text, errors="surrogatepass")
    model = l20.Model.load(file)
    repr(model), model._repr_latex_()
    model.save(file)
    assert l20.Model.load(file) == model


TARGETS = {"formula": formula, "fit": saved_fit, "toml": specification}
"""Each is a generator that yields its input, and then tries it."""


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def attempt(trial):
    """Return how a trial ends: "result", "refused", or the fault and its place in the package."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    # No signal stops one operation on huge integers, so that ends the run with its traceback.
    faulthandler.dump_traceback_later(12 * CPU_SECONDS, exit=True)
    try:
        next(trial, None)
    except (l20.DataError, l20.DeclarationError):
        return "refused"
    except (Exception, TooSlow) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = ([frame for frame in frames if "l20dsl" in frame.filename] or frames)[-1]
        return f"{type(error).__name__} at {last.filename}:{last.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "result"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=float)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    options = parser.parse_args()
    l20.load(FORMATS[0] / "model.json").predict(NEW_DATA)  # compiles, before the clock starts
    saved_fits()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, give_up)
    warnings.simplefilter("error")
    endings, deadline = Counter(), time.monotonic() + options.seconds
    with tempfile.TemporaryDirectory() as folder:
        while not endings or time.monotonic() < deadline:
            seed = options.seed + endings.total()
            trial = TARGETS[options.target](random.Random(seed), Path(folder, "input"))
            given = next(trial)
            endings[ending := attempt(trial)] += 1
            if endings[ending] == 1 and ending not in ("result", "refused"):
                print(f"seed {seed}: {ending}\n    {given!a:.300}", flush=True)
    print(dict(endings))
    return bool(endings.keys() - {"result", "refused"})


if __name__ == "__main__":
    sys.exit(main())
