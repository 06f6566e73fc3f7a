import gzip
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from l20dsl.data.files import read_file

CLEAN = """\
site,dose,income,y
None,0.5,1200.5,1.25
north,1.25,2500,-3.5
None,2,3100.25,2.75
süd,0.75,4000,4.5
north,3.5,1500,0.25
süd,1.5,2250.5,6.125
None,2.25,5000,3.5
north,1,3300,-1.75
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *BODY = CLEAN.splitlines(keepends=True)
VARIANTS = {
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "grouped thousands": re.sub(r";(\d)(\d{3})", r";\1.\2", GERMAN),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n", 3),
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "bare title": "Trial results\n" + CLEAN,
    "padded title": "Trial results,,,\n,,,\n" + CLEAN,
    "title with commas": "Doses, by site, 2024\n\n" + CLEAN,
    "title naming the response": "response,y\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "everything": "\ufeffTrial, 2024;;;\r\n\r\n" + GERMAN.replace(";", "; ").replace("\n", "\r\n"),
    "row names": "".join(f"{i or ''},{line}" for i, line in enumerate([HEADER, *BODY])),
    "separate accents and a long minus": CLEAN.replace("ü", "u\u0308", 1).replace("-", "−"),
}


@pytest.fixture
def fit(run):
    def fit(text, *words, file="data.csv", encoding="utf-8"):
        if text is not None:
            Path(file).write_bytes(text.encode(encoding))
        return run(
            "fit", file, "--response", "y", "--family", "gaussian", "--k", 3, "--json", *words
        )

    return fit


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_fit(fit, variant):
    assert fit(VARIANTS[variant]).json == fit(CLEAN).json


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("title", ["", "Doses, by site\n"])
def test_a_decimal_comma_in_every_cell_is_not_taken_for_the_separator(fit, run, separator, title):
    clean = "x,y\n0.5,1.25\n1.5,2.5\n2.25,2.75\n3.5,5.5\n4.5,5.25\n"
    expected = fit(clean, "--save", "fit.json").json
    predicted = run("predict", "fit.json", "data.csv").out
    assert fit(title + clean.replace(",", separator).replace(".", ",")).json == expected
    assert run("predict", "fit.json", "data.csv").out == predicted


def test_a_late_unclosed_quote_drops_no_rows(fit):
    assert "unclosed quote" in fit("x,y\n" + "1,2\n" * 30_000 + '"1,2\n3,4\n').error


@pytest.mark.parametrize("word", ["None", "NA", "null", "nan"])
def test_a_word_for_nothing_is_a_level_among_words(fit, word):
    found = fit(CLEAN.replace("None", word), "--factor", f"site=north,{word},süd").json
    terms = ["(intercept)", f"site[{word}]", "site[süd]", "dose", "income"]
    assert found["responses"]["y"]["terms"] == terms
    assert fit(CLEAN.replace("None", word), "--missing", "drop").json["n"] == len(BODY)


def test_empty_cells_may_begin_late_in_a_file(fit):
    long = HEADER + "".join(BODY) * 60
    late = "".join(BODY).replace("\n", ",,\n") + ",,,,,,,,,\n"
    assert fit(long + late).json == fit(long + "".join(BODY)).json


def test_other_formats_give_the_clean_fit(fit):
    expected = fit(CLEAN).json
    pl.read_csv("data.csv").write_parquet("data.parquet")
    frame = pd.read_csv("data.csv", keep_default_na=False)
    frame.to_excel("data.xlsx", sheet_name="trial", index=False, startrow=2, startcol=1)
    assert fit(None, file="data.parquet").json == expected
    assert fit(None, "--sheet", "trial", file="data.xlsx").json == expected
    assert fit("€\n" + CLEAN, "--encoding", "cp1252", encoding="cp1252").json == expected
    assert fit(CLEAN, "--encoding", "utf-16", encoding="utf-16").json == expected
    assert fit(CLEAN, file="da[t]a*.csv").json == expected
    assert "--encoding" in fit(CLEAN, encoding="latin-1").error
    assert "unknown encoding" in fit(CLEAN, "--encoding", "klingon").error
    Path("data.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert fit(None, file="data.csv.gz").json == expected
    for file in "data.xlsx", "data.parquet":
        assert "cannot read" in fit(CLEAN, file=file).error


def test_typed_files_may_hold_numbers_as_text(fit):
    expected = fit(CLEAN).json
    frame = pd.read_csv("data.csv", keep_default_na=False)
    frame["income"] = [
        "1.200,5",
        "2.500",
        "3.100,25",
        "4.000",
        "1.500",
        "2.250,5",
        "5.000",
        "3.300",
    ]
    frame["y"] = frame.y.map(str).str.replace(".", ",")
    pl.DataFrame(frame.to_dict("list")).write_parquet("data.parquet")
    frame["y"] = [*frame.y[:5], 6.125, *frame.y[6:]]
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"About": ["a trial"]}).to_excel(book, sheet_name="cover")
        frame.to_excel(book, sheet_name="trial", index=False)
    for file in "data.xlsx", "data.parquet":
        assert fit(None, file=file).json == expected

    frame["income"] = frame.income.str[:5]  # only the other columns now show that points group
    frame.to_excel("data.xlsx", index=False)
    whole = re.sub(r"(\d{4})\.\d+", r"\1", CLEAN)
    assert fit(None, file="data.xlsx").json == fit(whole).json


@pytest.mark.parametrize("spelling", ["NORTH", "north.", "ｎｏｒｔｈ"])
def test_a_level_spelt_another_way_once_is_not_a_new_level(fit, spelling):
    text = f"{CLEAN}{spelling},1,2000,1.5\n"
    assert f'row 9, column "site" = {spelling!r} looks like' in fit(text).error
    assert fit(text, "--factor", "site").status == 0


def test_a_row_of_totals_is_refused(fit):
    assert fit(CLEAN).err == ""
    assert "row 9 is the sum" in fit(CLEAN + "Total,12.75,22851.25,13.125\n").error
    assert "row 9 is the sum" in fit(GERMAN + "Summe;12,75;22851,25;13,125\n").error


def test_levels_match_however_their_accents_are_composed(fit, run):
    assert fit(CLEAN, "--save", "fit.json").status == 0
    expected = run("predict", "fit.json", "data.csv").out
    Path("fit.json").write_text(Path("fit.json").read_text().replace(r"\u00fc", r"u\u0308"))
    assert run("predict", "fit.json", "data.csv").out == expected != ""


def test_an_ambiguous_mark_takes_an_option(fit):
    text = "x;y\n1,250;1\n2,500;3\n4,125;4\n5,000;8\n"
    assert 'row 1, column "x"' in (error := fit(text).error)
    assert "--decimal" in error
    slopes = [fit(text, "--decimal", mark).json["responses"]["y"]["coef"][1][0] for mark in ",."]
    assert slopes[0] == pytest.approx(1000 * slopes[1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "unknown"), "row 4, column \"dose\" = 'unknown' is not a number"),
        (GERMAN.replace("0,75", "n/a"), 'row 4, column "dose" is missing'),
        (GERMAN.replace("0,75", "low"), "row 4, column \"dose\" = 'low' is not a number"),
        (GERMAN.replace("4,5\n", "lost\n"), "row 4, column \"y\" = 'lost' is not a number"),
        (GERMAN.replace("0,75", "0.75"), 'row 4, column "dose"'),
        (CLEAN.replace("0.75", "7_5"), 'row 4, column "dose"'),
        (re.sub(r",([\d.]+),", r",\1-,", CLEAN), 'row 1, column "dose"'),
        (CLEAN.replace("0.75", ""), 'row 4, column "dose" is missing'),
        (CLEAN.replace("0.75", "0,75"), "row 4 has '4.5' in column 5"),
        (CLEAN + "Source: a trial\n", "row 9"),
        (CLEAN.replace("income", "dose"), 'two columns called "dose"'),
        (HEADER + "".join(f"p{i}{line}" for i, line in enumerate(BODY)), "--id 'site'"),
        (HEADER, "rows of data"),
        ("", "rows of data"),
    ],
    ids=range(14),
)
def test_a_flaw_is_named(fit, text, message):
    assert message in fit(text).error


def test_a_header_in_another_case_is_matched(fit):
    assert fit(HEADER.upper() + "".join(BODY)).json["loglik"] == fit(CLEAN).json["loglik"]


@pytest.mark.parametrize("gap", ["", "NA", " #N/A", "."])
@pytest.mark.parametrize("text", [CLEAN, GERMAN])
def test_a_row_of_gaps_is_counted_and_an_empty_row_is_not(fit, text, gap):
    separator = ";" if text is GERMAN else ","
    text += f"{separator * 3}\n{separator.join(['north', gap, gap, gap])}\n"
    assert 'row 9, column "dose" is missing' in fit(text).error
    assert fit(text, "--missing", "drop").json["loglik"] == pytest.approx(fit(CLEAN).json["loglik"])
    assert 'row 3, column "x" is missing' in fit("x,y\n1,2\n2,5\nNA,NA\n3,4\n").error


def test_what_comes_late_in_a_long_file_is_heeded(fit):
    rows = "".join(f"{i % 7};{i % 5};{i % 3}\n" for i in range(500))
    late = fit(f"x;z;y\n{rows}1.250;0,5;9\n").json
    assert late == fit(f"x;z;y\n{rows}1250;0.5;9\n").json
    assert "row 501, column \"z\" = 'lost'" in fit(f"x;z;y\n{rows}1;lost;9\n").error
    assert "row 501 has '4' in column 4" in fit(f"x;z;y\n{rows}1;2;3;4\n").error


def test_labels_keep_their_spelling(fit):
    text = "g,y\n" + "".join(f"{g},{y}\n" for y, g in enumerate(["1.1", "1.10", "07"] * 2))
    for words in ("--factor", "g"), ("--sparse", "C(g)"):
        assert fit(text, *words).json["responses"]["y"]["terms"][1:] == ["g[1.10]", "g[07]"]


def test_a_row_may_be_longer_than_a_line_of_most_parsers(fit):
    X = np.random.default_rng(0).normal(size=(8, 7000))
    names = [f"a gene with a long name {j}" for j in range(7000)]
    pd.DataFrame(X, columns=names).assign(y=X[:, 7]).to_csv("data.csv", index=False)
    assert fit(None, "--k", 1).json["selected"] == [names[7]]
    assert (read_file("data.csv").block()[:, :-1] == X).all()


def test_a_parquet_index_is_an_id_and_its_decimals_are_exact(fit, run):
    expected = fit(CLEAN).json
    frame = pd.read_csv("data.csv", keep_default_na=False).rename_axis("patient").iloc[::-1]
    frame["income"] = [Decimal(f"{value:.30f}") for value in frame.income]
    frame.to_parquet("data.parquet", index=True)
    found = fit(None, "--k", 9, "--save", "fit.json", file="data.parquet").json
    assert found["loglik"] == pytest.approx(expected["loglik"])
    assert run("predict", "fit.json", "data.parquet", "--json").json["patient"] == list("76543210")


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    for line in [HEADER, *BODY]:
        book.active.append(line.strip().split(","))
    return book


def test_a_hidden_sheet_is_read_only_by_name(fit, book):
    book.copy_worksheet(book.active).title = "new"
    book["Sheet"]["D2"], book["Sheet"].sheet_state, book.active = 99, "hidden", 1
    book.save("data.xlsx")
    assert fit(None, file="data.xlsx").json == fit(CLEAN).json
    assert fit(None, "--sheet", "Sheet", file="data.xlsx").json != fit(CLEAN).json
    assert "no sheet called 'old'" in fit(None, "--sheet", "old", file="data.xlsx").error
    assert "no --sheet" in fit(CLEAN, "--sheet", "old").error


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["#N/A", "#DIV/0!", "#REF!", "#VALUE!"], 'row 9, column "site" is missing'),
        (["=A2", "=B2", "=C2", "=D2"], "has a formula that was never calculated"),
    ],
)
def test_rows_of_errors_and_uncalculated_formulas_do_not_vanish(fit, book, row, message):
    book.active.append(row)
    book.save("data.xlsx")
    assert message in fit(None, file="data.xlsx").error


def test_an_uncalculated_column_matters_only_if_it_is_read(fit, book):
    book.active["E1"], book.active["E2"] = "twice", "=2*B2"
    book.active.move_range("A1:E9", rows=2, cols=1)
    book.save("data.xlsx")
    assert "cell F4" in fit(None, "--missing", "fill", file="data.xlsx").error
    assert fit(None, "--drop", "twice", file="data.xlsx").json == fit(CLEAN).json
