import io
from contextlib import redirect_stdout

from compoundrl.report.terminal import say, table


def test_users_words_do_nothing_in_a_terminal(capsys):
    words = "[bold]:smile:\x1b[2J"
    say(words)
    table([words, ""], [[words, ""]])
    assert capsys.readouterr().out.count(r"[bold]:smile:\x1b[2J") == 3


def test_a_loss_keeps_its_sign_where_the_encoding_has_no_minus():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252")) as out:
        table(["Asset", "Growth"], [["é株", "−1.5%"]])
    shown = out.buffer.getvalue().decode("cp1252")
    assert r"é\u682a" in shown
    assert "-1.5%" in shown
