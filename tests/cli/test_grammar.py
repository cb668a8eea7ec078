import pytest

from retinue.cli.grammar import parse


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("help", 0, "commands:"),
        ("help map", 0, "usage: retinue map"),
        ("version", 0, "retinue 0."),
        ("-V", 0, "retinue 0."),
        ("docter", 2, "did you mean 'doctor'?"),
        ("run hello", 2, 'retinue -z "PROMPT"'),
    ],
)
def test_a_first_guess_is_understood_or_put_right(capsys, words, code, said):
    with pytest.raises(SystemExit) as stopped:
        parse(words.split())
    assert (stopped.value.code, said in "".join(capsys.readouterr())) == (code, True)
