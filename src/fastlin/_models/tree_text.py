"""A tree's rules as text, laid out as scikit-learn's ``export_text`` lays them out."""

from collections.abc import Callable, Iterator

from fastlin._models.tree_structure import LEAF, Tree


def _height(tree: Tree, node: int) -> int:
    left, right = tree.children_left, tree.children_right
    height, level = 0, [node]
    while level:
        level = [child for above in level if left[above] != LEAF for child in (left[above], right[above])]
        height += 1
    return height


def lines(
    tree: Tree,
    conditions: Callable[[int], tuple[str, str]],
    outcome: Callable[[int], str],
    max_depth: int | None,
    spacing: int,
) -> Iterator[str]:
    """`conditions` words the two sides of a split, and `outcome` a leaf."""
    deepest = tree.max_depth  # which also refuses a tree with a cycle
    max_depth = deepest if max_depth is None else max_depth
    waiting: list[tuple[int, int | str]] = [(0, 0)]
    while waiting:
        depth, item = waiting.pop()
        if isinstance(item, str):
            text = item
        elif tree.children_left[item] == LEAF:
            text = outcome(item)
        elif depth > max_depth:
            text = f"truncated branch of depth {_height(tree, item)}"
        else:
            text, otherwise = conditions(item)
            left, right = int(tree.children_left[item]), int(tree.children_right[item])
            waiting += [(depth + 1, right), (depth, otherwise), (depth + 1, left)]
        yield f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n"
