"""Deciding whether two records of a variant count the same allele, allowing for swaps, strands and indels.

The functions work on a table of candidate pairs. It starts with the alleles and the effect allele's frequency on each
side: `their_effect`, `their_other` and `their_frequency`, and `our_effect`, `our_other` and `our_frequency`.
"""

import polars as pl

from betahat.errors import InputError

ALLELE_COLUMNS = ("their_effect", "their_other", "our_effect", "our_other")
THEIR_EFFECT, THEIR_OTHER, OUR_EFFECT, OUR_OTHER = map(pl.col, ALLELE_COLUMNS)
THEIR_FREQUENCY = pl.col("their_frequency")
OUR_FREQUENCY = pl.col("our_frequency")
SIGN = pl.col("sign")
"""1 if the effect alleles are the same, −1 if they are opposite, 0 if a side has none, and null if they differ."""

_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
_ONE_STRAND = 0.99
"""The share of unambiguous SNPs that must lie on one strand for A/T and C/G SNPs to follow them."""
_FEWEST_FOR_STRAND = 5
_FEWEST_FOR_FREQUENCY = 20
_DECISIVE = 0.1
"""How far from a half a frequency must be to tell two alleles apart."""
_REVERSED = 0.9
"""If this share of decisive frequencies disagree, a file's columns are the wrong way round."""
_SOME_DISAGREE = 0.1
"""If this share disagree and no frequency is above a half, the frequencies are those of the minor allele."""
_PALINDROMES_DISAGREE = 0.15
"""A/T and C/G SNPs do not follow the rest if this share disagree, beyond twice the share among other SNPs."""
_MOSTLY_BASES = 0.75
"""Alleles are placeholders unless this share of them are bases or indel codes."""


def compare(pairs: pl.DataFrame) -> pl.DataFrame:
    """Replace the alleles by `sign` and three flags.

    `flipped` says that they agree only on the other strand, `lone` that one of them is unknown, and `palindromic` that
    ours are A/T or C/G.
    """
    palindromic = pl.any_horizontal(OUR_EFFECT.eq(base) & OUR_OTHER.eq(mate) for base, mate in _COMPLEMENT.items())
    flags = {"lone": pl.any_horizontal(pl.col(ALLELE_COLUMNS).is_null()), "palindromic": palindromic.fill_null(False)}
    return _with_signs(pairs).lazy().with_columns(**flags).drop(ALLELE_COLUMNS).collect()


def _with_signs(pairs: pl.DataFrame) -> pl.DataFrame:
    unknown = (THEIR_EFFECT.is_null() & THEIR_OTHER.is_null()) | (OUR_EFFECT.is_null() & OUR_OTHER.is_null())
    sign = pl.when(unknown).then(pl.lit(0, pl.Int8)).otherwise(_direction(THEIR_EFFECT, THEIR_OTHER))
    pairs = pairs.lazy().with_columns(sign=sign, flipped=False).collect()
    if not pairs["sign"].has_nulls():
        return pairs
    has_indel_code = pl.any_horizontal(pl.col(ALLELE_COLUMNS).is_in(["I", "D", "-"]))
    as_indels = _direction(
        _indel_code(THEIR_EFFECT, THEIR_OTHER),
        _indel_code(THEIR_OTHER, THEIR_EFFECT),
        _indel_code(OUR_EFFECT, OUR_OTHER),
        _indel_code(OUR_OTHER, OUR_EFFECT),
    )
    on_other_strand = _direction(_complement(THEIR_EFFECT), _complement(THEIR_OTHER))
    second_look = pairs.filter(SIGN.is_null()).with_columns(
        sign=pl.when(has_indel_code).then(as_indels).otherwise(on_other_strand),
        flipped=~has_indel_code.fill_null(False),
    )
    return pl.concat([pairs.drop_nulls("sign"), second_look])


def _direction(
    effect: pl.Expr, other: pl.Expr, our_effect: pl.Expr = OUR_EFFECT, our_other: pl.Expr = OUR_OTHER
) -> pl.Expr:
    """1 if the alleles are ours, −1 if they are ours swapped, and else null. One on either side may be unknown."""

    def agree(first: pl.Expr, second: pl.Expr) -> pl.Expr:
        """At least one comparison holds, and neither is known to fail."""
        return (first | second) & (first & second).fill_null(True)

    same = agree(effect == our_effect, other == our_other)
    swapped = agree(effect == our_other, other == our_effect)
    return pl.when(same).then(1).when(swapped).then(-1).cast(pl.Int8)


def _complement(allele: pl.Expr) -> pl.Expr:
    """The base on the other strand. Any other allele becomes "?", which matches nothing."""
    return allele.replace_strict(_COMPLEMENT, default=pl.when(allele.is_not_null()).then(pl.lit("?")))


def _indel_code(allele: pl.Expr, partner: pl.Expr) -> pl.Expr:
    """I for the longer allele and D for the shorter. Some files have only those letters, or a dash."""
    marked_shorter = allele.is_in(["D", "-"])
    partner_marked_shorter = partner.is_in(["D", "-"])
    extra_bases = allele.str.len_bytes().cast(pl.Int64) - partner.str.len_bytes()
    deletion = marked_shorter | (~partner_marked_shorter & ((extra_bases < 0) | partner.str.contains(r"^I\d*$")))
    insertion = partner_marked_shorter | (extra_bases > 0) | (allele == "I")
    return pl.when(deletion).then(pl.lit("D")).when(insertion).then(pl.lit("I")).otherwise(pl.lit("?"))


def are_placeholders(first: pl.Series, second: pl.Series) -> bool:
    """Whether alleles are labels such as 1/2, A/B or A1/A2, which say nothing of the bases."""
    sample = pl.concat([side.gather_every(1 + len(side) // 1000) for side in (first, second)]).drop_nulls()
    return sample.str.contains("^(?:[ACGT]+|[ID-])$").sum() < _MOSTLY_BASES * len(sample)


def settle_strands(pairs: pl.DataFrame, source: str) -> tuple[pl.DataFrame, list[str]]:
    """Orient A/T and C/G SNPs, whose alleles read alike on both strands. Undecided ones get a null sign.

    They follow the other SNPs if nearly all of those are on one strand, and otherwise their own frequencies.
    Notes on what was done are returned too.
    """
    pairs = _with_strand_evidence(pairs)
    evidence = pairs.select("sign", "flipped", "palindromic", "opposite", "their_frequency")
    unambiguous = evidence.filter(~pl.col("palindromic"), SIGN != 0)
    palindromes_opposite = evidence.filter("palindromic")["opposite"]
    notes = []

    disagreeing = _share_opposite(unambiguous["opposite"])
    if disagreeing > _REVERSED:
        raise InputError(
            f"{source}: its allele frequencies are the reverse of the reference's, so either its effect and "
            "other alleles are exchanged or its frequencies are the other allele's; name its columns, as "
            "effect_allele=… with frequency=…, or as other_frequency=…"
        )
    if disagreeing > _SOME_DISAGREE and (unambiguous["their_frequency"] <= 0.5).all():
        notes.append("Its frequencies are those of the minor allele, and were not used.")
        pairs = pairs.with_columns(their_frequency=pl.lit(None, pl.Float64), opposite=pl.lit(None, pl.Boolean))
        palindromes_opposite = palindromes_opposite.clear(len(palindromes_opposite))

    if n_flipped := int(unambiguous["flipped"].sum()):
        notes.append(f"Variants on the other strand: {n_flipped:,}.")
    if palindromes_opposite.is_empty():
        return pairs, notes
    turn, how = _palindrome_turn(n_flipped, len(unambiguous), palindromes_opposite, disagreeing)
    notes.append(f"{len(palindromes_opposite):,} A/T and C/G SNPs {how}.")
    return pairs.with_columns(sign=(SIGN * pl.when("palindromic").then(turn).otherwise(1)).cast(pl.Int8)), notes


def _with_strand_evidence(pairs: pl.DataFrame) -> pl.DataFrame:
    """Add `opposite`: whether the two sides' commoner alleles differ, or null if that is unclear."""
    theirs = THEIR_FREQUENCY - 0.5
    ours = OUR_FREQUENCY - 0.5
    decisive = (theirs.abs() > _DECISIVE) & (ours.abs() > _DECISIVE) & (SIGN != 0)
    columns = {
        "palindromic": pl.col("palindromic") & (SIGN != 0),
        "opposite": pl.when(decisive).then(theirs * ours * SIGN < 0),
    }
    return pairs.lazy().with_columns(**columns).collect()


def _share_opposite(opposite: pl.Series) -> float:
    """The share that is true of the values that are known, or 0 if they are too few to judge by."""
    known = opposite.drop_nulls()
    return float(known.sum()) / len(known) if len(known) >= _FEWEST_FOR_FREQUENCY else 0.0


def _palindrome_turn(
    n_flipped: int, n_unambiguous: int, opposite: pl.Series, disagreeing: float
) -> tuple[pl.Expr, str]:
    """What to multiply the signs of A/T and C/G SNPs by, and a phrase for the reason."""
    mostly_flipped = 2 * n_flipped > n_unambiguous
    on_main_strand = max(n_flipped, n_unambiguous - n_flipped)
    one_strand = on_main_strand >= max(_ONE_STRAND * n_unambiguous, _FEWEST_FOR_STRAND)
    # A file that was once forced onto one strand by its alleles still has these SNPs on both.
    contradicted = _share_opposite(opposite != mostly_flipped) > _PALINDROMES_DISAGREE + 2 * disagreeing
    if one_strand and not contradicted:
        return pl.lit(-1 if mostly_flipped else 1), "follow the strand of the rest"
    return 1 - 2 * pl.col("opposite").cast(pl.Int8), "were oriented by frequency, or else dropped"
