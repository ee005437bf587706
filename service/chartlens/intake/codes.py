"""Words and codes that mean the same in every format."""

from chartlens.intake.records import Sex

# 8532 and 8507 are OMOP's gender concepts.
_SEXES: dict[str, Sex] = {
    **dict.fromkeys(("f", "female", "woman", "8532"), "female"),
    **dict.fromkeys(("m", "male", "man", "8507"), "male"),
    **dict.fromkeys(("o", "other", "x", "a", "un", "intersex", "nonbinary", "non-binary"), "other"),
}

# HL7's restricted and very restricted levels, and its labels for sensitive kinds of care.
_RESTRICTED = frozenset(
    {"R", "V", "RESTRICTED", "VERY RESTRICTED", "42CFRPART2", "BH", "ETH", "ETHUD", "GDIS", "HIV"}
    | {"MH", "OPIOIDUD", "PSY", "PSYTHPN", "SDV", "SEX", "STD", "SUD"}
)


def sex(code: str) -> Sex | None:
    return _SEXES.get(code.strip().lower())


def restricts(code: str) -> bool:
    return code.strip().upper() in _RESTRICTED
