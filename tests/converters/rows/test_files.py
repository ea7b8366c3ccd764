import csv
import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from converters.rows import files
from converters.rows.files import DatasetError, read_rows

ROWS = [{"query": "Wie spät, bitte?", "response": 'Drei.\n"Bis bald"'}, {"query": "a;b", "response": "c"}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def as_table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


def read(folder, name, content, columns=()):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_rows(path, columns))


def outline(rows):
    return [(int(row.where.rpartition(":")[2]), row.problem is None) for row in rows]


SAVED = {
    "plain.jsonl": LINES,
    "bom.jsonl": "\ufeff" + LINES,
    "crlf.jsonl": LINES.replace("\n", "\r\n"),
    "blank.jsonl": "\n" + LINES.replace("\n", "\n  \n").rstrip(),
    "array.jsonl": json.dumps(ROWS),
    "zipped.jsonl.gz": gzip.compress(LINES.encode()),
    "lines.json": LINES,
    "indented.json": json.dumps(ROWS, indent=2),
    "from_jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"rows": ROWS}),
    "plain.csv": as_table(ROWS),
    "excel.CSV": "\ufeffsep=;\r\n" + as_table(ROWS, ";").replace("\n", "\r\n") + ";\r\n",
    "tabs.tsv": as_table(ROWS, "\t"),
    "title.csv": "Query log, March\n\n" + as_table(ROWS).replace("query,response", "Query , RESPONSE,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(tmp_path, name):
    assert [row.value for row in read(tmp_path, name, SAVED[name])] == ROWS


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"query": "cut', "not valid JSON"),
        (b'{"query": "sp\xe4t"}', "not UTF-8"),
        (b"```", "code fence"),
        (b'{"query":' + b"[" * 100_000, "recursion limit"),
    ],
    ids=["cut", "latin-1", "fence", "deep"],
)
def test_a_bad_line_is_named_and_the_rest_go_on(tmp_path, bad, cause):
    rows = read(tmp_path, "d.jsonl", b'{"query": "a"}\n\n' + bad + b'\n{"query": "b"}\n')
    assert outline(rows) == [(1, True), (3, False), (4, True)]
    assert cause in rows[1].problem


def test_a_table_names_the_line_on_which_a_bad_row_starts(tmp_path):
    text = b'query,response\n"two\nlines",a\nunquoted, comma,b\nshort\nsp\xe4t,c\n"a"b,c\nfine,d\n"open,e\n'
    rows = read(tmp_path, "d.csv", text)
    assert outline(rows) == [(2, True), (4, False), (5, False), (6, False), (7, False), (8, True), (9, False)]


@pytest.mark.parametrize(("ending", "cause"), [('{"query": oops},\n{}]', "was not read"), ("", "array is closed")])
def test_a_broken_array_says_so_after_its_good_rows(tmp_path, ending, cause):
    rows = read(tmp_path, "d.json", '[\n{"query": "a"},\n' + ending)
    assert outline(rows) == [(2, True), (3, False)]
    assert cause in rows[1].problem


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a,b\n1,2\n", "no header"), ("query,Query\n1,2\n", "two columns"), ("query\n".encode("utf-16"), "UTF-8")],
)
def test_an_unreadable_table_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(DatasetError, match=cause):
        read(tmp_path, "d.csv", content)


def test_mapped_columns_mark_the_header(tmp_path):
    assert read(tmp_path, "d.csv", "Title\nQuestion;Answer\nq;a\n", ["answer"])[0].value == {
        "question": "q",
        "answer": "a",
    }


def test_a_row_past_the_limit_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROW_CHARACTERS", 100_000)
    rows = read(tmp_path, "d.jsonl", json.dumps({"query": "x" * 450_000}) + "\n" + LINES)
    assert outline(rows) == [(1, False), (2, True), (3, True)]


@given(st.lists(st.fixed_dictionaries({"query": st.text(), "n": st.integers()}), min_size=1), st.integers(12, 40))
def test_rows_do_not_depend_on_where_the_reads_fall(tmp_path_factory, rows, chunk):
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_CHUNK", chunk)
        for name, text in (("d.json", json.dumps(rows, indent=1)), ("d.jsonl", "\n".join(map(json.dumps, rows)))):
            assert [row.value for row in read(folder, name, text)] == rows


@pytest.mark.parametrize("name", ["d.json", "d.jsonl", "d.csv"])
def test_a_file_is_never_held_in_memory(tmp_path, name):
    rows = [{"query": "q" * 2000, "response": "r"}] * 3000
    texts = {"d.json": json.dumps(rows), "d.jsonl": "\n".join(map(json.dumps, rows)), "d.csv": as_table(rows)}
    (tmp_path / name).write_text(texts[name])
    tracemalloc.start()
    count = sum(row.problem is None for row in read_rows(tmp_path / name))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(rows)
    assert peak < len(texts[name]) / 5
