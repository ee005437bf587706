import json
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chartlens.audit.checkpoint import Verifier
from chartlens.audit.merkle import Frontier, leaf_hash
from chartlens.audit.offline import check_bundle
from chartlens.audit.proofs import Tree, extends, includes
from chartlens.audit.sealer import seal
from chartlens.errors import TamperedError


def split(items):
    return 1 << (len(items) - 1).bit_length() - 1


def root(items):
    """These three follow RFC 6962's recursive definitions."""
    if len(items) == 1:
        return sha256(b"\0" + items[0]).digest()
    return sha256(b"\1" + root(items[: split(items)]) + root(items[split(items) :])).digest()


def path(at, items):
    if len(items) == 1:
        return []
    left, right = items[: split(items)], items[split(items) :]
    if at < len(left):
        return [*path(at, left), root(right)]
    return [*path(at - len(left), right), root(left)]


def subproof(size, items, whole=True):
    if size == len(items):
        return [] if whole else [root(items)]
    left, right = items[: split(items)], items[split(items) :]
    if size <= len(left):
        return [*subproof(size, left, whole), root(right)]
    return [*subproof(size - len(left), right, False), root(left)]


@given(st.integers(1, 70), st.data())
def test_roots_and_proofs_are_those_of_rfc_6962_and_no_other_holds(size, data):
    items, at = [bytes([one]) for one in range(size)], data.draw(st.integers(0, size - 1))
    leaves, frontier, top = list(map(leaf_hash, items)), Frontier(), root(items)
    for leaf in leaves:
        frontier = Frontier(frontier.size, frontier.pack())
        frontier.append(leaf)
    tree, earlier, other = Tree(leaves), root(items[: at + 1]), bytes(32)
    inclusion, consistency = tree.inclusion(at), tree.consistency(at + 1)
    assert frontier.root() == top
    assert inclusion == path(at, items)
    assert consistency == subproof(at + 1, items)
    assert includes(top, size, at, leaves[at], inclusion)
    assert extends(top, size, earlier, at + 1, consistency)
    assert not includes(top, size, at, other, inclusion)
    assert not includes(top, size, at + 1, leaves[at], inclusion)
    assert not includes(top, size, at, leaves[at], [*inclusion, other])
    assert not extends(top, size, other, at + 1, consistency)
    assert not extends(other, size, earlier, at + 1, consistency)


def test_an_outsider_checks_a_bundle_with_the_public_key_alone(clinic):
    clinic.send(a1="Has diabetes.")
    seal(clinic.store)
    kept = clinic.call("audit/state")
    clinic.run()
    seal(clinic.store)
    lines = clinic.call("audit/bundle", earlier=kept["sealed"]).splitlines()
    verifier, size = Verifier(kept["public_keys"]), clinic.call("audit/state")["sealed"]
    assert check_bundle(lines, verifier, kept["checkpoint"]) == (size, size)
    screened = clinic.call("audit/bundle", kind="note.screened").splitlines()
    assert check_bundle(screened, verifier, None) == (1, size)
    record = json.loads(json.loads(screened[1])["header"])["id"]
    assert clinic.call("audit/prove", record=record).items() >= json.loads(screened[1]).items()

    edited = [line.replace(b"note.screened", b"note.failed") for line in lines]
    swapped = [lines[0], lines[2], lines[1], *lines[3:]]
    for forged in (edited, swapped, lines[:-1], [lines[0], *lines[2:]], [b"[]"], []):
        with pytest.raises(TamperedError):
            check_bundle(forged, verifier, None)
    with pytest.raises(TamperedError, match="extends"):
        check_bundle(screened, verifier, kept["checkpoint"])
