from aedstream.text_tables import print_markdown, print_table


def test_columns_fit_their_cells_and_send_no_codes_to_the_terminal(capsys):
    print_table(["label", "n", "advice"], [["a\x1b", "100", ""], ["siren", "2", "more"]], "<><")
    assert capsys.readouterr().out.splitlines() == [
        "label    n  advice",
        r"a\x1b  100",
        "siren    2  more",
    ]


def test_markdown_rounds_floats_and_shows_none_as_a_dash(capsys):
    print_markdown("Scores", ["a", "b"], [[0.456, 12.6], [None, 3]])
    assert capsys.readouterr().out == (
        "\n## Scores\n\n| a | b |\n| --- | --- |\n| 0.46 | 13 |\n| - | 3 |\n"
    )
