import csv
import io
import json

from hypothesis import given
from hypothesis import strategies as st

from evaluators.flat import FlatWriter
from evaluators.results import Result


def written(results, fields=None):
    file = io.StringIO(newline="")
    FlatWriter(file, [result.evaluator for result in results]).write(fields or {}, results)
    file.seek(0)
    return file


def result(name, metric=None, **fields):
    return Result(name=name, metric=metric or name, level="turn", component=bool(metric), **{"label": "fail"} | fields)


def test_a_component_has_its_own_keys_unless_they_are_taken():
    results = [
        result("output_quality", score=0, reason="whole"),
        result("output_quality", "groundedness", score=2, threshold=3, reason="part"),
        result("output_quality", "fluency", label="not_applicable"),
        result("fluency", label="pass", score=5),
    ]
    [row] = csv.DictReader(written(results))
    assert (row["output_quality_reason"], row["groundedness_reason"]) == ("whole", "part")
    assert [row[f"groundedness{key}"] for key in ("", "_score", "_result", "_passed")] == ["2", "2", "fail", "False"]
    assert (row["output_quality.fluency_status"], row["output_quality.fluency"], row["fluency"]) == ("skipped", "", "5")


@given(st.text(alphabet='=+-@;,\t\r\n "a', max_size=8))
def test_no_cell_becomes_a_formula_whatever_the_separator(text):
    results = [result(f"={text}", reason=text, details={"note": text})]
    for separator in ",;\t":
        cells = [cell for row in csv.reader(written(results, {"id": text}), delimiter=separator) for cell in row]
        assert not any(cell.lstrip(" ").startswith(("=", "+", "-", "@")) for cell in cells)
    assert json.loads(list(csv.reader(written(results)))[1][-1]) == {"note": text}
