"""The graph of a plain MLP, which policy.json describes by its widths and its activation."""

from headrace.policies.graph import DENSE, Graph, Node

# The inputs and outputs of every policy's network. One without memory has no carry.
OBS = "obs"
CARRY = "carry"
OUTPUTS = "outputs"

_ACTIVATIONS = ("relu", "tanh")


def mlp_graph(inputs: int, hidden: tuple[int, ...], activation: str, outputs: int) -> Graph:
    """Its nodes and weights have the names that tracing the same network gives."""
    nodes: list[Node] = []
    latest = OBS
    for index, width in enumerate((*hidden, outputs)):
        if index:
            nodes.append(Node(f"x_{len(nodes)}", activation, (latest,), hidden[index - 1]))
            latest = nodes[-1].name
        operands = latest, f"kernel_{index}", f"bias_{index}"
        nodes.append(Node(f"x_{len(nodes)}", DENSE, operands, width))
        latest = nodes[-1].name
    return Graph(((OBS, inputs),), tuple(nodes), ((OUTPUTS, latest),))


def as_mlp(graph: Graph) -> tuple[tuple[int, ...], str] | None:
    """The hidden widths and the activation that `mlp_graph` turns into this graph, if any do."""
    widths = tuple(node.size for node in graph.nodes if node.operation == DENSE)
    if not widths:
        return None
    for activation in _ACTIVATIONS:
        if graph == mlp_graph(graph.sizes[OBS], widths[:-1], activation, widths[-1]):
            return widths[:-1], activation
    return None
