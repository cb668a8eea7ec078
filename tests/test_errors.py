from retinue.errors import suggestion


def test_a_suggestion_ignores_letter_case_and_keeps_the_known_spelling():
    assert suggestion("Db", ["git", "DB"]) == "; did you mean 'DB'?"
    assert suggestion("zebra", ["git", "DB"]) == ""
