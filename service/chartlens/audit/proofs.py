"""Inclusion and consistency proofs, as RFC 9162 makes and checks them."""

from collections.abc import Iterable, Sequence

from .merkle import HASH_BYTES, node_hash


class Tree:
    """Every node, level by level. A node with no sibling moves up as it is."""

    def __init__(self, leaves: Iterable[bytes]) -> None:
        level = bytearray()
        for leaf in leaves:
            level += leaf
        self.size = len(level) // HASH_BYTES
        self._levels = [bytes(level)]
        while len(below := self._levels[-1]) > HASH_BYTES:
            pairs = (below[at : at + 2 * HASH_BYTES] for at in range(0, len(below), 2 * HASH_BYTES))
            self._levels.append(
                b"".join(
                    node_hash(pair[:HASH_BYTES], pair[HASH_BYTES:]) if pair[HASH_BYTES:] else pair
                    for pair in pairs
                )
            )

    def inclusion(self, position: int) -> list[bytes]:
        siblings = (self._node(up, (position >> up) ^ 1) for up in range(len(self._levels)))
        return [sibling for sibling in siblings if sibling]

    def consistency(self, earlier: int) -> list[bytes]:
        """From the largest whole subtree that ends the earlier tree, up to the root."""
        if earlier in (0, self.size):
            return []
        level = (earlier & -earlier).bit_length() - 1
        start = [] if earlier == 1 << level else [self._node(level, (earlier - 1) >> level)]
        return start + self.inclusion(earlier - 1)[level:]

    def _node(self, level: int, index: int) -> bytes:
        return self._levels[level][index * HASH_BYTES : (index + 1) * HASH_BYTES]


def includes(root: bytes, size: int, position: int, leaf: bytes, proof: Sequence[bytes]) -> bool:
    return 0 <= position < size and _climb(position, size - 1, leaf, proof)[1] == root


def extends(
    root: bytes, size: int, earlier_root: bytes, earlier: int, proof: Sequence[bytes]
) -> bool:
    if not 0 < earlier < size:
        return (earlier, earlier_root) == (size, root) and not proof
    level = (earlier & -earlier).bit_length() - 1
    start, *rest = ([earlier_root] if earlier == 1 << level else []) + list(proof) or [b""]
    return _climb((earlier - 1) >> level, (size - 1) >> level, start, rest) == (earlier_root, root)


def _climb(index: int, last: int, node: bytes, proof: Sequence[bytes]) -> tuple[bytes, bytes]:
    """The root of the tree that ends at this node, and the whole tree's. Empty if they fail."""
    path = list(proof)
    before = node
    while last:
        if index & 1 or index < last:
            if not path:
                return b"", b""
            sibling = path.pop(0)
            before = node_hash(sibling, before) if index & 1 else before
            node = node_hash(sibling, node) if index & 1 else node_hash(node, sibling)
        index, last = index >> 1, last >> 1
    return (b"", b"") if path else (before, node)
