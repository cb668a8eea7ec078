import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue import UsageError
from retinue.frontends.rows.row import MAX_ROW_CHARS
from retinue.frontends.rows.source import read_rows
from retinue.frontends.rows.template import Template


def prompts(folder, content, prompt="{name} in {home city}", name="rows.csv", warn=lambda _: None):
    path, template = folder / name, Template(prompt)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [template.fill(row.values) for row in read_rows(str(path), template.names, warn)]


SAVED = {
    "clean": 'name,home city\n"Acme, Ltd",Zürich\nBolt,Oslo\n',
    "excel": '\ufeffname,home city\r\n"Acme, Ltd",Zürich\r\nBolt,Oslo\r\n',
    "semicolons": "name;home city\nAcme, Ltd;Zürich\nBolt;Oslo",
    "sep line": "sep=;\nname;home city\nAcme, Ltd;Zürich\nBolt;Oslo\n",
    "tabs and old mac": "name\thome city\rAcme, Ltd\tZürich\rBolt\tOslo\r",
    "letter case": 'NAME,Home_City\n"Acme, Ltd",Zürich\nBolt,Oslo\n',
    "padded": 'name, home city\n "Acme, Ltd", Zürich\nBolt , Oslo\n',
    "empty rows and columns": ',,,\n,name,home city,\n,,,\n,"Acme, Ltd",Zürich,\n\n,Bolt,Oslo,\n,,,\n',
    "title": "Firms, by name;\nExported;today\n;\nname;home city\nAcme, Ltd;Zürich\nBolt;Oslo\n",
    "title like a column": 'Name\nname,home city\n"Acme, Ltd",Zürich\nBolt,Oslo\n',
    "joined": '\ufeffname,home city\n"Acme, Ltd",Zürich\n\ufeffname,home city\nBolt,Oslo\n',
    "json lines": '\ufeff{"name": "Acme, Ltd", "home city": "Zürich"}\r\n\r\n{"Home City": "Oslo", "name": "Bolt"}',
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_prompts(tmp_path, form):
    assert prompts(tmp_path, SAVED[form], name="rows") == ["Acme, Ltd in Zürich", "Bolt in Oslo"]


def test_one_column_keeps_its_commas(tmp_path):
    assert prompts(tmp_path, 'Firms\nname\nAcme, Ltd\n"Bolt; Co"\n', "{name}") == ["Acme, Ltd", "Bolt; Co"]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Firms\n\nname,sales\nAcme,1\n", "the header is on line 3"),
        ("name,sales\n,(USD)\nAcme,1\n", ":2: this looks like a row of units"),
        ("name,sales\nAcme,1\nGrand total,1\n\n", ":3: this looks like a row of totals"),
        ("name,sales\nTotal,1\nBP,$\n", None),
    ],
)
def test_lines_that_may_not_be_rows_are_named(tmp_path, content, warning):
    warnings = []
    prompts(tmp_path, content, "{name}", warn=warnings.append)
    assert [warning in text for text in warnings if "such a gap" not in text] == ([True] if warning else [])


REFUSED = {
    "did you mean 'names'": "names,city\nAcme,Oslo\n",
    "2 columns are called 'name'": "name,name\na,b\n",
    ":3: the header has 2 cells and this row 3": "name,city\nAcme,Oslo\nBolt, Co,Oslo\n",
    ":2: a cell starts with a quote": 'name,city\n"Acme,Oslo\nBolt,Oslo\n',
    "the lines above it look like rows": "field,type\nage,int\nname,text\ncity,text\n",
    ":2: not UTF-8": "name\nZürich\n".encode("cp1252"),
    "as UTF-16 and workbooks do": "name\nAcme\n".encode("utf-16"),
    ":2: over the limit": "name\n" + "x" * (MAX_ROW_CHARS + 1),
    "turns an array into that": '[{"name": "Acme"}]',
    ":2: there is no column 'name'": '{"name": "Acme"}\n{"city": "Oslo"}\n',
    "nested too deeply": '{"name": ' + "[" * 100_000,
    "half of a surrogate pair": '{"name": "\\ud83d"}',
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, message):
    with pytest.raises(UsageError, match=message):
        prompts(tmp_path, REFUSED[message], "{name}", name="rows")


def test_json_values_reach_the_prompt_as_written(tmp_path):
    line = '{"v": 1.10, "big": 12345678901234567890, "none": null, "tags": ["é"], "who": {"name": "Ann"}}'
    assert prompts(tmp_path, line, "{v} {big} <{none}> {tags} {who.name}", "rows.jsonl") == [
        '1.10 12345678901234567890 <> ["é"] Ann'
    ]


def test_braces_are_literal_when_doubled_and_in_cells():
    assert Template('{{"a": {{{a}}}}} {b}').fill({"a": "{b} \\1 {{", "b": "$a"}) == '{"a": {{b} \\1 {{}} $a'


@pytest.mark.parametrize("prompt", ["no column", "{a} }", "{a} {", "{a} {}", '{"x": {a}}'])
def test_a_prompt_with_a_stray_brace_or_no_column_is_refused(prompt):
    with pytest.raises(UsageError, match="names no column"):
        Template(prompt)


@given(st.lists(st.text(',;\t|"\n {}=é\\\u2028x'), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_cell_survives(tmp_path_factory, cells, delimiter):
    folder, table = tmp_path_factory.getbasetemp(), io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "name"), *enumerate(cells)])
    assert prompts(folder, table.getvalue(), "{name}") == cells
    lines = "\n".join(json.dumps({"name": cell}, ensure_ascii=False) for cell in cells)
    assert prompts(folder, lines, "{name}", "rows.jsonl") == cells


@pytest.mark.parametrize(
    "content", ["name,note\nAcme,\n,a\n ,b\n", '\n{"name": "Acme"}\n{"name": null}\n{"name": ""}'], ids=["csv", "jsonl"]
)
def test_gaps_in_the_prompts_get_one_warning(tmp_path, content):
    warnings = []
    assert len(prompts(tmp_path, content, "{name}", "rows", warnings.append)) == 3
    assert [":3: 'name' is empty; rows with such a gap (2 in all)" in warning for warning in warnings] == [True]
