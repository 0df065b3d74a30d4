"""The picture of tasks that wait for each other: a column for each step, left to right."""

from collections import defaultdict
from itertools import count

from msgspec import Struct

from agent_bridge.views.tasks import TaskView

WIDTH, HEIGHT, ACROSS, DOWN = 204, 52, 244, 64


class Node(Struct):
    task: TaskView
    x: int
    y: int


class Graph(Struct):
    nodes: list[Node]
    edges: list[tuple[str, bool]]  # an SVG path, and whether its first task is done
    width: int
    height: int
    box: tuple[int, int] = (WIDTH, HEIGHT)


def lay_out(tasks: list[TaskView]) -> Graph | None:
    """`tasks` come oldest first, and so after all that they wait for."""
    nodes: dict[str, Node] = {}
    taken: defaultdict[int, set[int]] = defaultdict(set)
    edges = []
    for task in tasks:
        priors = [nodes[ref] for ref in task.after if ref in nodes]
        x = max((prior.x + ACROSS for prior in priors), default=0)
        y = next(y for y in count(min((prior.y for prior in priors), default=0), DOWN) if y not in taken[x])
        nodes[task.id] = Node(task, x, y)
        taken[x].add(y)
        for prior in priors:
            start, end, bend = prior.y + HEIGHT // 2, y + HEIGHT // 2, x - (ACROSS - WIDTH) // 2
            path = f"M{prior.x + WIDTH} {start}H{x - ACROSS + WIDTH}C{bend} {start} {bend} {end} {x - 6} {end}"
            edges.append((f"{path}h5m-4 -4l4 4l-4 4", prior.task.status == "done"))
    if not edges:
        return None
    return Graph(list(nodes.values()), edges, max(taken) + WIDTH, max(map(max, taken.values())) + HEIGHT)
