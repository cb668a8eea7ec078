import csv
import tracemalloc
from contextlib import closing, contextmanager

import pytest

from retinue import Result, RetinueError, UsageError
from retinue.frontends.rows.job import Job
from retinue.frontends.rows.ledger import Ledger
from retinue.frontends.rows.results import Results, out_path
from retinue.frontends.rows.row import Row
from retinue.frontends.rows.template import Template


@pytest.fixture(params=["out.csv", "out.jsonl"])
def out(request, tmp_path):
    return tmp_path / request.param


@contextmanager
def opened(out, names, prompt="{name}", id_column=None, prune=False):
    cells = ({"name": name} if isinstance(name, str) else name for name in names)
    rows = (Row(line, row, row) for line, row in enumerate(cells, 2))
    with closing(Ledger(Job(Template(prompt), id_column, None, None, ()), rows, "rows", None)) as ledger:
        with closing(Results(out, ledger, None)) as results:
            results.lock()
            results.carry_on(prune=prune, redo_degraded=False)
            yield ledger, results


def answer(text):
    return Result(run_id="r", task_id="1", status="completed", text=text)


def do(out, names, **options):
    """Answer the rows that are due with their own prompts, last first. Returns those prompts."""
    with opened(out, names, **options) as (ledger, results):
        due = list(ledger.due())
        for entry in reversed(due):
            results.add(entry, answer(entry.goal))
        results.put_in_order()
    return [entry.goal for entry in due]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_rows_are_known_again_wherever_they_move(out):
    assert do(out, ["a", "b", "b", "c"]) == ["a", "b", "b", "c"]
    assert do(out, ["c", "new", "b", "b", "b"]) == ["new", "b"]
    assert do(out, ["c", "new", "b", "b", "b"]) == []
    assert do(out, ["c", "new", "b", "b", "b"], prompt="{name}?") == ["c?", "new?", "b?", "b?", "b?"]


def test_a_file_cut_at_any_byte_loses_only_what_was_cut(out):
    names = ["a", 'é"\n,\r\nb']
    do(out, names)
    whole = out.read_bytes()
    first_end = whole.index(b"\n", whole.index(b"completed")) + 1
    for cut in range(first_end, len(whole)):
        out.write_bytes(whole[:cut])
        with opened(out, names) as (ledger, _):
            assert [entry.goal for entry in ledger.due()] == (names[1:] if cut < len(whole.rstrip()) else []), cut
    out.write_bytes(whole[: first_end + 20])
    do(out, names)
    assert out.read_bytes() == whole


@pytest.mark.parametrize("content", [b"name\na\n", b"notes", b'{"row": 1}\n', b"\n\nnotes\n", b"PK\3\4\0\xff\n"])
def test_a_file_that_is_not_its_own_is_left_alone(out, content):
    out.write_bytes(content)
    with pytest.raises(UsageError, match="left as it is"):
        do(out, ["a"], prune=True)
    assert out.read_bytes() == content


def test_so_is_one_that_somebody_added_a_line_to(out):
    do(out, ["a"])
    out.write_bytes(content := out.read_bytes() + b"checked by me")
    with pytest.raises(UsageError, match="remove that line"):
        do(out, ["a", "b"])
    assert out.read_bytes() == content


def test_so_are_the_results_of_another_input_unless_pruned(out):
    do(out, ["a"])
    with pytest.raises(UsageError, match="--prune"):
        do(out, ["x", "y"])
    assert do(out, ["a"]) == []
    assert do(out, ["x", "y"], prune=True) == ["x", "y"]


@pytest.mark.parametrize("in_place", [True, False])
def test_so_is_one_that_is_saved_meanwhile(out, in_place):
    with opened(out, ["a"]) as (ledger, results):
        results.add(next(ledger.due()), answer("kept"))
        if not in_place:
            out.unlink()
        out.write_text("mine")
        with pytest.raises(RetinueError, match="so the results are in") as raised:
            results.put_in_order()
    assert out.read_text() == "mine"
    assert "kept" in (out.parent / str(raised.value).split()[-1]).read_text()


def test_two_commands_do_not_share_a_file(out):
    with opened(out, ["a"]) as (_, results):
        results.put_in_order()
        with pytest.raises(UsageError, match="another `retinue map` is writing"):
            do(out, ["a"])


def test_the_input_is_no_output_even_through_a_link(tmp_path):
    (rows := tmp_path / "rows.csv").write_text("name\na\n")
    (link := tmp_path / "link.csv").symlink_to(rows)
    with pytest.raises(UsageError, match="is the input"):
        out_path(str(link), str(rows))


def test_no_cell_is_a_formula_however_often_it_is_written(tmp_path):
    out, formulas = tmp_path / "out.csv", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " \n=1", "\uff1d1"]
    rows = [{"name": text, "=header": "x", "status": "mine"} for text in [*formulas, "-1.5"]]
    do(out, rows)
    assert do(out, rows) == []
    for column in ("name", "text"):
        assert [record[column] for record in table(out)] == [*(f"'{text}" for text in formulas), "-1.5"]
    assert [table(out)[0][column] for column in ("'=header", "input.status", "status")] == ["x", "mine", "completed"]


def test_results_that_a_spreadsheet_saved_again_carry_on_with_their_added_column(tmp_path):
    do(out := tmp_path / "out.csv", ["a", "b"])
    records = [record | {"verdict": f"{record['name']} is right"} for record in reversed(table(out))]
    with out.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([records[0], *(record.values() for record in records)])
    assert do(out, ["a", "b", "c"]) == ["c"]
    assert [record["verdict"] for record in table(out)] == ["a is right", "b is right", ""]


def test_an_added_column_is_kept_whatever_its_heading(tmp_path):
    do(out := tmp_path / "out.csv", ["a"])
    header, record = out.read_text("utf-8-sig").splitlines()
    out.write_text(f"{header},Status,NAME,note,note,,\n{record},1,2,3,4,5,\n")
    for names in (["a"], ["a", "b"]):
        do(out, names)
        assert list(table(out)[0].values())[-7:-1] == ["1", *"12345"]  # after its task_id
    out.write_text(content := f"{header}\n{record},beyond the last column\n")
    with pytest.raises(UsageError, match="left as it is"):
        do(out, ["a"])
    assert out.read_text() == content


def test_an_input_column_that_is_spelt_anew_is_not_doubled(tmp_path):
    do(out := tmp_path / "out.csv", [{"name": "a", "post code": "1"}])
    assert do(out, [{"name": "a", "Post_Code": "1"}]) == []
    assert list(table(out)[0])[:4] == ["row", "name", "Post_Code", "status"] and "post code" not in table(out)[0]


@pytest.mark.parametrize(("ids", "message"), [("77", "rows:3: the id '7' is also on line 2"), ("7 ", "id is empty")])
def test_ids_have_to_tell_rows_apart(out, ids, message):
    with pytest.raises(UsageError, match=message):
        do(out, [{"id": id_, "name": "a"} for id_ in ids], id_column="id")


def test_memory_does_not_grow_with_the_rows(out):
    def peak(rows):
        tracemalloc.start()
        try:
            for _ in range(2):
                with opened(out, (f"{number} {'x' * 5000}" for number in range(rows))) as (ledger, results):
                    for entry in ledger.due():
                        results.add(entry, answer(entry.goal))
                    results.put_in_order()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(120)
    assert peak(320) < few + 400_000
