import json
from xml.etree import ElementTree

import chart
import pytest
import tables
from results import Results, Row


@pytest.fixture
def results():
    rows = [
        Row("behind", 1, {"micrort": 0.004, "ncnn": 0.002}),
        Row("a<head", 1, {"micrort": 0.001, "ncnn": 0.008, "mnn": 0.002}),
        Row("failed", 1, {"ncnn": 0.002}, failures={"micrort": "wrong output"}),
    ]
    return Results("Some CPU", "avx2", {"micrort": "1", "ncnn": "2", "mnn": "3"}, rows)


def test_the_ratio_is_to_the_best_peer(results):
    assert [row.ratio("latency") for row in results.rows] == [0.5, 2, None]


def test_the_best_round_counts_until_the_runtime_fails():
    row = Row("model", 1)
    for value in (3, 2, 4):
        row.record("memory", "mnn", value)
    assert row.peak_bytes == {"mnn": 2}
    row.disqualify("mnn", "wrong output")
    assert row.peak_bytes == {}


def test_json_is_read_whole_or_as_bare_rows(results, tmp_path):
    path = tmp_path / "results.json"
    results.write(path)
    assert Results.read(path) == results
    path.write_text(json.dumps([{"model": "m", "threads": 2, "seconds": {"mnn": 1}}]))
    assert Results.read(path).rows == [Row("m", 2, {"mnn": 1})]


def test_figures_have_three_digits():
    assert [tables.three_digits(x) for x in (0, 0.01234, 9.999, 1234.4)] == ["0", "0.0123", "10.0", "1234"]


def test_markdown_marks_the_best_and_counts_failures(results):
    report = tables.report(results, ["latency"], markdown=True)
    assert "| `behind` | 1 | 4.00 | **2.00** | - | 0.50 |" in report
    assert "2 of 3 races, its geometric mean is 1.00, its lowest 0.50 (behind) and its highest 2.00 (a<head)" in report
    assert "won 1, lost 1 and failed in 1" in report


def test_bars_are_sorted_to_scale_and_no_model_is_hidden(results):
    svg = ElementTree.fromstring(chart.draw(results))
    ahead, behind = svg.findall("{*}rect")
    assert (ahead.get("fill"), behind.get("fill")) == (chart.AHEAD, chart.BEHIND)
    assert float(ahead.get("width")) == pytest.approx(4 * float(behind.get("width")), rel=0.01)
    assert {"a<head", "behind", "failed", "n/a"} <= set(svg.itertext())


def test_a_chart_needs_something_to_compare():
    with pytest.raises(ValueError, match="no race"):
        chart.draw(Results(rows=[Row("model", 1, {"micrort": 1})]))
