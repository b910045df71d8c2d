import re
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.shown import make_interactions, make_tables, truncate_words

from excode_utils.errors import InputError
from excode_utils.formatting import escape_control_codes
from excode_utils.terminal import format_weights


@pytest.fixture
def weights():
    table = make_tables(["bahut बकवास thi"], classes=["negative"])[1]
    return table.assign(weight=[0.12, 0.5, -0.001, 0.1, 0.4, -0.2])


def test_piped_output_has_numeric_weights(weights):
    assert format_weights(weights).splitlines() == [
        "[0] predicted: negative",
        "  LIME  bahut(+0.12) बकवास(+0.50) thi(+0.00)",
        "  SHAP  bahut(+0.10) बकवास(+0.40) thi(-0.20)",
    ]
    assert "predicted: negative; weights for: 2" in format_weights(weights.assign(label=2))
    assert format_weights(weights[:0]) == ""


def test_tty_output_is_coloured_unless_no_color_is_set(weights, monkeypatch):
    plain = format_weights(weights)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "48;5;208mबकवास\x1b[0m" in format_weights(weights)
    control_output = format_weights(weights.assign(word="\x1b]0;title\x07", predicted="\x9b2J"))
    assert re.sub(r"\x1b\[[\d;]+m|\n", "", control_output).isprintable()
    monkeypatch.setenv("NO_COLOR", "1")
    assert format_weights(weights) == plain


@given(st.text(st.characters(max_codepoint=0x200) | st.characters(categories=["Cs"])))
def test_all_control_codes_are_escaped(text):
    assert not {unicodedata.category(sign) for sign in escape_control_codes(text)} & {"Cc", "Cs"}


def test_joiners_are_kept_and_bidi_overrides_are_escaped():
    assert escape_control_codes("क्\u200dष 👨‍👩‍👧") == "क्\u200dष 👨‍👩‍👧"
    assert escape_control_codes("a\u202eb\x1b[2J") == r"a\u202eb\x1b[2J"


def test_truncated_words_are_marked_and_other_missing_weights_are_errors(weights):
    truncated = truncate_words(weights, 2)
    assert format_weights(truncated).splitlines()[1].endswith("(+0.50) thi(not read)")
    with pytest.raises(InputError, match="'thi' in text 0 is nan"):
        format_weights(truncated.drop(columns="truncated"))


def test_pairs_are_listed_by_magnitude(weights, monkeypatch):
    pairs = make_interactions("bahut बकवास thi", {(0, 1): 0.1, (1, 2): -0.3, (0, 2): 0.01})
    assert format_weights(weights, pairs).splitlines()[3:] == [
        "  pairs  बकवास × thi (-0.30)",
        "         bahut × बकवास (+0.10)",
        "         bahut × thi (+0.01) within two standard errors of 0",
    ]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    grey = re.findall(r"\x1b\[38;5;244m(.*?)\x1b", format_weights(weights, pairs))
    assert grey == ["thi", "bahut × thi (+0.01) within two standard errors of 0", "grey"]
