import pytest
from support.additive import WORD_EFFECTS, build_additive_scorer, build_study_tables

from excode_utils import InputError
from excode_utils.evaluation import spelling


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("kharab", {"khrab", "kharaab"}),
        ("Nahi", {"Nahin", "Nhi", "Nai"}),
        ("ACCHA", {"ACHA", "ACHHA"}),
    ],
)
def test_variants_are_found_in_the_case_of_the_word(word, expected):
    assert expected <= set(spelling.generate_variants(word))


def test_variants_are_never_other_words():
    corpus = ["din di deen dn kam kaam bhai bhi nai nahi tha the"]
    variants = spelling.find_variants(["din", "kam", "bhai", "nai", "tha", "अच्छा"], corpus)
    assert variants["din"] == variants["kam"] == variants["अच्छा"] == []
    assert (
        "bhi" not in variants["bhai"]
        and "nahi" not in variants["nai"]
        and "the" not in variants["tha"]
    )


def test_custom_variants_come_first_and_then_attested_ones():
    corpus = ["khraab kharaaaab Kharaaaab", "paathu irukku iruku"]
    variants = spelling.find_variants(["Kharab", "irukku"], corpus, {"KHARAB": "krb"})
    assert variants["kharab"][:3] == ["krb", "kharaaaab", "khraab"]
    assert variants["irukku"] == ["iruku"]
    with pytest.raises(InputError, match="custom_variants"):
        spelling.find_variants(["kharab"], custom_variants={"kharab": [None]})


def test_variant_that_flips_the_prediction_ranks_first():
    scorer = build_additive_scorer(WORD_EFFECTS | {"bakwaas": -4, "bakvaas": -4})
    words, _ = build_study_tables(["bakwas good", "good hai", "good"], scorer)
    trials = spelling.evaluate_variants(scorer, words)
    assert spelling.rank_flipping_variants(trials).iloc[0].tolist() == [
        "bakwas",
        "bakvas",
        1,
        1,
        pytest.approx(4),
    ]
    rates = spelling.compute_survival_rates(trials).set_index("survives")
    assert rates.loc["every respelling", ["value", "sentences"]].tolist() == [0.5, 2]
    trials = spelling.evaluate_variants(scorer, words, custom_variants={"good": ["gud"]})
    assert trials.query("variant == 'gud'")["change"].tolist() == pytest.approx([2, 2, 2])


def test_custom_variants_are_parsed_from_a_string_or_a_file(tmp_path):
    expected = {"kharab": ["khrab", "krb"], "nahi": ["nai"]}
    assert spelling.parse_custom_variants("kharab=khrab, nahi = nai,kharab=krb") == expected
    (path := tmp_path / "variants.txt").write_text("\ufeffkharab=khrab\r\nkharab=krb\n\nnahi=nai\n")
    assert spelling.parse_custom_variants(str(path)) == expected
    assert spelling.parse_custom_variants("") == {}
    for source in ("missing.txt", "a=b,c", "a=", "a=b=c", "two words=x"):
        with pytest.raises(InputError, match="`spelling_variants`"):
            spelling.parse_custom_variants(source)
