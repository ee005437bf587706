"""Whether an item is clinical, which keeps ALTAS's corrector away from it."""

import re

from chartlens.policy.settings import Tag

_CLINICAL = re.compile(
    r"\b(patients?|clinic\w*|diagnos\w+|prognos\w+|symptom\w*|syndromes?|diseases?|disorders?"
    r"|therap\w+|treatments?|surg(ery|eries|ical|eons?)|physicians?|hospital(s|i[sz]\w+)?"
    r"|medications?|medicines?|prescri\w+|dos(e|es|age|ing)|mg|mmhg|vaccin\w+|infect\w+"
    r"|cancers?|tumou?rs?|diabet\w+|cardi(ac|o\w+)|renal|hepatic|pulmonary|pregnan\w+"
    r"|placebo|mortality|biops\w+|serum|\w{3,}(itis|a?emia|ectomy|otomy|oscopy|opathy|omas?))\b",
    re.IGNORECASE,
)


def keyword_tag(text: str) -> Tag:
    return "clinical" if _CLINICAL.search(text) else "general"


def tag(text: str, *stated: Tag | None) -> Tag:
    """What the policy and the item state, `clinical` prevailing; else what the words suggest."""
    if "clinical" in stated:
        return "clinical"
    return "general" if "general" in stated else keyword_tag(text)
