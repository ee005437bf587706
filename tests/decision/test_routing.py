import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chartlens.decision.tgs import steered
from chartlens.decision.trajectory import AnswerTokens
from chartlens.policy.settings import TgsSettings

TOKENS = AnswerTokens(("yes", "no"), np.array([1, -1]))


@given(st.lists(st.floats(-900, 900), min_size=2, max_size=48), st.floats(0, 5), st.floats(0, 5))
def test_steering_is_finite_and_never_turns_no_into_yes(margins, alpha, tau):
    logits = np.stack([margins, np.zeros(len(margins))], axis=-1)[None]
    steering, after = steered(logits, TOKENS, TgsSettings(alpha=alpha, tau=tau))
    route, before, now = steering.route[0], margins[-1], TOKENS.margin(after)[0]
    assert np.isfinite(now) and 0 < steering.steering_layer[0] < len(margins)
    assert {
        "unchanged": now == before,
        "oppose": now <= before,
        "reinforce": abs(now) >= abs(before),
    }[route]
    assert not (before < 0 <= now)
