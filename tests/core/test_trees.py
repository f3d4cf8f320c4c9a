from collections import namedtuple
from dataclasses import dataclass

from s2sgrad.core.trees import map_leaves, named_leaves, outline

Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Body:
    at: Point
    parts: dict

    def __post_init__(self):
        assert self.at.x > 0


TREE = [Body(Point(1, 2), {"arm": (3,)})]


def test_leaves_are_named_by_their_path():
    assert list(named_leaves(TREE, "b")) == [
        ("b_0_at_x", 1),
        ("b_0_at_y", 2),
        ("b_0_parts_arm_0", 3),
    ]


def test_rebuilding_runs_no_constructor():
    (body,) = map_leaves(lambda leaf: -leaf, TREE)
    assert (type(body), body.at, body.parts) == (Body, Point(-1, -2), {"arm": (-3,)})


def test_outlines_tell_containers_apart():
    trees = [(1, 2), [1, 2], Point(1, 2), {0: 1, 1: 2}, ((1,), 2), (1.0, 2)]
    assert len({outline(tree, type) for tree in trees}) == len(trees)
