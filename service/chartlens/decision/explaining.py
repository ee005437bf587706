"""Why a reading took its route, in one sentence."""

from collections.abc import Mapping
from typing import Any

OUTCOMES = {
    "reinforce": "so steering reinforced it",
    "oppose": "which marks a possible shortcut, so steering opposed it",
    "unchanged": "so steering left it alone",
}


def why_routed(reading: Mapping[str, Any], two_sided: bool) -> str:
    """`reading` is as results give it. The margins quoted are those that TGS saw: centred."""
    layer, margins, centre = reading["steering_layer"], reading["margins"], reading["centre"]
    early, late = margins[layer] - centre[layer], margins[-1] - centre[-1]
    span = f"from {early:+.1f} at layer {layer} to {late:+.1f} at the last"
    lean = f"lean to {'yes' if early > 0 else 'no'}" if two_sided else "lead for its answer"
    seen = {
        "conflict": f"The model changed its mind, {span}",
        "growing": f"The model's {lean} grew {span}",
        "static": f"The model's early {lean} did not grow, {span}",
    }[reading["shape"]]
    return f"{seen}, {OUTCOMES[reading['route']]}."
