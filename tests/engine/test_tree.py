from hypothesis import given
from hypothesis import strategies as st

from chartlens_workers.engine.tree import build_tree, plan_passes

PROMPTS = st.lists(
    st.lists(st.sampled_from([0, 1, 256, 70_000]), min_size=1, max_size=8), min_size=1, max_size=12
)


@given(PROMPTS, st.booleans())
def test_each_path_spells_its_prompt_and_each_prefix_is_one_node(prompts, own_leaves):
    tree = build_tree(prompts, own_leaves)
    for at, prompt in enumerate(prompts):
        assert tree.tokens[tree.path(at)].tolist() == prompt
        assert tree.positions[tree.path(at)].tolist() == list(range(len(prompt)))
    if own_leaves:
        assert len(set(tree.leaves.tolist())) == len(prompts)
    else:
        assert len(tree.tokens) == len(
            {tuple(p[: end + 1]) for p in prompts for end in range(len(p))}
        )


@given(PROMPTS, st.integers(16, 30))
def test_passes_hold_each_prompt_once_within_the_budget(prompts, budget):
    texts = [len(prompt) % 2 for prompt in prompts]
    passes = plan_passes(prompts, texts, budget)
    assert sorted(at for trees in passes for tree in trees for at in tree) == list(
        range(len(prompts))
    )
    for trees in passes:
        assert sum(len(build_tree([prompts[at] for at in tree]).tokens) for tree in trees) <= budget
        assert all(len({texts[at] for at in tree}) == 1 for tree in trees)
