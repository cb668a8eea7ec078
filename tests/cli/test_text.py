import pytest

from retinue.cli import text
from retinue.frontends.acp import markdown


@pytest.mark.parametrize("one_line", [lambda given: text.one_line(given, 120), markdown.one_line])
def test_padding_does_not_hide_the_rest_of_a_line(one_line):
    assert one_line("ls" + " " * 5000 + "; rm -r .") == "ls ; rm -r ."
    assert one_line("a \n " * 5000) == "a " * 59 + "a…"
