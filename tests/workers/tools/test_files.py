import base64
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from retinue_protocol.arguments import ToolError
from retinue_workers.tools.files import patch, read_file, write_file
from retinue_workers.tools.text import patched
from support.bench import Hand, lay


@pytest.fixture
def hand(tmp_path):
    return Hand(tmp_path)


async def test_pages_join_up_and_only_line_feeds_end_lines(tmp_path, hand):
    lay(tmp_path, {"a": "\ufeffone\r\ntwo\x0c\u2028\nthree"})
    assert await hand.text(read_file, path="a", limit=1) == "1|one\n[Lines 1-1 of 3. Go on with offset=2.]"
    assert await hand.text(read_file, path="a", offset=2, limit=10**30) == "2|two\x0c\u2028\n3|three"
    with pytest.raises(ToolError, match="last line is 3"):
        await hand.use(read_file, path="a", offset=4)


async def test_a_page_ends_before_a_line_that_does_not_fit_and_a_huge_line_is_cut(tmp_path):
    hand = Hand(lay(tmp_path, {"a": "short\n" + "x" * 1000}), output_chars=100)
    assert await hand.text(read_file, path="a") == "1|short\n[Lines 1-1 of 2. Go on with offset=2.]"
    assert await hand.text(read_file, path="a", offset=2) == f"2|{'x' * 98}[… 902 more characters in this line]"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("gone", "No such file"),
        (".", "is a folder"),
        ("sub", "is a folder"),
        ("sub/blob", "binary"),
        ("sub/blob/x", "Not a directory"),
        ("wide", "UTF-16"),
        ("pipe", "not a regular file"),
        ("loop", "symbolic links"),
        ("huge", "over 32 MB"),
        ("a\0b", "NUL"),
        ("n" * 300, "too long"),
    ],
)
async def test_what_is_not_text_is_refused_with_the_cause(tmp_path, hand, path, cause):
    lay(tmp_path, {"sub/blob": b"a\0b", "wide": "hi".encode("utf-16"), "huge": ""})
    os.mkfifo(tmp_path / "pipe")
    os.truncate(tmp_path / "huge", 2**33)
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=cause):
        await hand.use(read_file, path=path)


async def test_an_images_type_comes_from_its_bytes_not_its_name(tmp_path, hand):
    gif = b"GIF89a\1\0\1\0\0\0\0;"
    lay(tmp_path, {"a.png": gif, "b.png": "GIF89a is a format"})
    (image,) = (await hand.use(read_file, path="a.png")).images
    assert (image.media_type, base64.b64decode(image.data)) == ("image/gif", gif)
    assert await hand.text(read_file, path="b.png") == "1|GIF89a is a format"


async def test_write_makes_folders_and_leaves_nothing_else(tmp_path, hand):
    outcome = await hand.use(write_file, path="a/b/c.txt", content="é\n")
    assert outcome.changed == (str(tmp_path / "a/b/c.txt"),)
    assert [(file.name, file.read_bytes()) for file in (tmp_path / "a/b").iterdir()] == [("c.txt", "é\n".encode())]


async def test_write_keeps_mode_mark_line_endings_and_the_symlink(tmp_path, hand):
    lay(tmp_path, {"real": "\ufeffa\r\n"})
    (tmp_path / "real").chmod(0o751)
    (tmp_path / "link").symlink_to("real")
    await hand.use(read_file, path="real")
    await hand.use(write_file, path="link", content="b\nc\n")
    assert (tmp_path / "real").read_bytes() == "\ufeffb\r\nc\r\n".encode()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o751
    assert (tmp_path / "link").is_symlink()


async def test_a_file_that_was_never_read_or_is_marked_read_only_is_not_replaced(tmp_path, hand):
    lay(tmp_path, {"a": "precious"})
    with pytest.raises(ToolError, match="have not read it"):
        await hand.use(write_file, path="a", content="x")
    (tmp_path / "a").chmod(0o444)
    with pytest.raises(ToolError, match="marked read-only"):
        await hand.use(patch, path="a", old_string="precious", new_string="x")
    assert (tmp_path / "a").read_text() == "precious"


@pytest.mark.parametrize(
    ("tool", "edit"), [(write_file, {"content": "1 two"}), (patch, {"old_string": "2", "new_string": "two"})]
)
async def test_an_edit_after_a_siblings_is_refused_until_the_file_is_read_again(tmp_path, hand, tool, edit):
    lay(tmp_path, {"a": "1 2"})
    await hand.use(read_file, path="a")
    await Hand(tmp_path).use(patch, path="a", old_string="1", new_string="9")
    with pytest.raises(ToolError, match="changed since you read it"):
        await hand.use(tool, path="a", **edit)
    assert (tmp_path / "a").read_text() == "9 2"
    await hand.use(read_file, path="a")
    await hand.use(tool, path="a", **edit)
    assert (tmp_path / "a").read_text().endswith("two")


async def test_a_tasks_own_edits_at_once_do_not_make_each_other_stale(tmp_path, hand):
    lay(tmp_path, {"a": "abcdefgh"})
    await hand.use(read_file, path="a")

    async def raise_case(letter):
        await hand.use(patch, path="a", old_string=letter, new_string=letter.upper())

    async with anyio.create_task_group() as group:
        for letter in "abcdefgh":
            group.start_soon(raise_case, letter)
    assert (tmp_path / "a").read_text() == "ABCDEFGH"


COUNTER = """
import sys, anyio
from retinue_protocol.arguments import ToolError
from retinue_workers.tools.files import read_file, write_file
from support.bench import Hand

async def count(hand, left):
    while left:
        number = int((await hand.text(read_file, path="n"))[2:])
        try:
            await hand.use(write_file, path="n", content=str(number + 1))
            left -= 1
        except ToolError:
            pass

print(flush=True)
sys.stdin.read()
anyio.run(count, Hand(sys.argv[1]), 40)
"""


def test_writers_in_several_processes_lose_no_update(tmp_path):
    lay(tmp_path, {"n": "0"})
    command, pipe = [sys.executable, "-c", COUNTER, tmp_path], subprocess.PIPE
    writers = [subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert (tmp_path / "n").read_text() == "120"


async def test_a_write_that_waits_for_the_lock_can_be_cancelled(tmp_path, hand):
    folder = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with anyio.move_on_after(0.05) as scope:
        await hand.use(write_file, path="a", content="x")
    os.close(folder)
    assert scope.cancelled_caught
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\r\nc\r\n", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"\xef\xbb\xbfa\nb", b"\xef\xbb\xbfx\ny\nz"),
        (b"0\r\na\nb\nc\r\n", b"0\r\nx\ny\nz\nc\r\n"),
        (b"\xe9t\xe9\na\nb\n", b"\xe9t\xe9\nx\ny\nz\n"),
    ],
    ids=["crlf", "mark and no last line end", "mixed", "latin-1"],
)
async def test_patch_changes_no_other_byte(tmp_path, hand, before, after):
    lay(tmp_path, {"f": before})
    await hand.use(patch, path="f", old_string="a\nb", new_string="x\ny\nz")
    assert (tmp_path / "f").read_bytes() == after


async def test_a_file_in_another_encoding_is_not_mixed_with_utf8(tmp_path, hand):
    lay(tmp_path, {"f": b"caf\xe9 x"})
    assert "not UTF-8" in await hand.text(read_file, path="f")
    with pytest.raises(ToolError, match="not UTF-8"):
        await hand.use(patch, path="f", old_string="x", new_string="é")
    with pytest.raises(ToolError, match="not UTF-8"):
        await hand.use(write_file, path="f", content="caf\ufffd y")


@pytest.mark.parametrize(
    ("old", "new", "explanation"),
    [
        ("def f():\n    return 111", "x", r"only in whitespace.*\n1\|def f\(\):\n2\|\treturn 111$"),
        ("1|def f():", "x", "Leave out the line numbers"),
        ("def g():\n\treturn 223", "x", r"nearest text is:\n3\|def g\(\):\n4\|\treturn 222$"),
        ("return 0", "return 222", "made already"),
        ("zebra", "x", "Nothing like it"),
        ("return", "x", "at lines 2, 4"),
        ("11", "x", "at lines 2, 2"),
        ("", "x", "is empty"),
        ("def f", "def f", "the same"),
    ],
)
async def test_a_miss_is_explained(tmp_path, hand, old, new, explanation):
    lay(tmp_path, {"f": "def f():\n\treturn 111\ndef g():\n\treturn 222\n"})
    with pytest.raises(ToolError, match=explanation):
        await hand.use(patch, path="f", old_string=old, new_string=new)


@pytest.mark.parametrize(
    ("content", "explanation"),
    [
        ("café au\rlait\r", "carriage return alone"),
        ("café\u00a0au\nlait\n", "look alike"),
        ("cafe\u0301 au\nlait\n", "look alike"),
        ("", "is empty"),
    ],
)
async def test_a_miss_that_can_not_be_seen_is_explained(tmp_path, hand, content, explanation):
    lay(tmp_path, {"f": content})
    with pytest.raises(ToolError, match=explanation):
        await hand.use(patch, path="f", old_string="café au\nlait", new_string="tea")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
async def test_a_utf16_file_is_refused_by_name_and_left_whole(tmp_path, hand, encoding):
    lay(tmp_path, {"f": (data := "\ufeffa\r\n".encode(encoding))})
    for tool, edit in [(patch, {"old_string": "a", "new_string": "b"}), (write_file, {"content": "b"})]:
        with pytest.raises(ToolError, match=r"UTF-16.*iconv"):
            await hand.use(tool, path="f", **edit)
    assert (tmp_path / "f").read_bytes() == data


async def test_a_replacement_that_would_fill_memory_is_refused(tmp_path, hand):
    lay(tmp_path, {"f": "a\r\n" * 10**6})
    with pytest.raises(ToolError, match="over 32 MB"):
        await hand.use(patch, path="f", old_string="a\n", new_string="b" * 1000, replace_all=True)


texts = st.text("abé\n", max_size=12)


@given(texts, texts.filter(bool), texts, texts, st.sampled_from(["\n", "\r\n"]))
def test_replace_all_agrees_with_str_replace_for_either_line_ending(before, old, after, new, ending):
    assume(old != new)
    text = f"-\n{before}{old}{after}"
    result, count, _ = patched(text.replace("\n", ending).encode(), old, new, True)
    assert (result.decode(), count) == (text.replace(old, new).replace("\n", ending), text.count(old))
