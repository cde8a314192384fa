"""PyTorch Geometric: graphs start on the CPU, and move as a whole with `.to`."""

from codemods.flow.escapes import harmless_call
from codemods.flow.heap import Value
from codemods.flow.library import function, names, package
from codemods.flow.placement import CPU
from codemods.flow.run import Call, Run
from codemods.flow.tensors import combine, derived, operand_tensor, tensor_of
from codemods.flow.values import NONE, External, Movable, Tensor, Unknown
from codemods.models.torch.values import Dataset, Layer, Loader, Module

# Each of these has weights, and needs the features and the edges where those are.
LAYERS = names("""
    ChebConv GATConv GATv2Conv GCNConv GraphConv SAGEConv SGConv TAGConv TransformerConv
""")
_POOLS = names("global_add_pool global_max_pool global_mean_pool")
_COLLATE = "torch_geometric.data.Batch.from_data_list"


@package("torch_geometric.nn")
def _layer(run: Run, dotted: str, call: Call) -> Value | None:
    name = dotted.rpartition(".")[2]
    if name in LAYERS:
        return Module(None, Layer.WEIGHTED, name, run.site(call.node), run.default_place)
    return _scatter(run, dotted, call) if name in _POOLS else None


@package("torch_scatter")
def _scatter(run: Run, dotted: str, call: Call) -> Value | None:
    """The values and their index must be on one device."""
    values, index = call.get(0, "src", "x") or NONE, call.get(1, "index", "batch") or NONE
    if dotted.endswith(("scatter_max", "scatter_min")) or "out" in call.keywords:
        return None
    is_known = operand_tensor(run, values, call.node) or tensor_of(run, index)
    return is_known and derived(combine(run, call.node, [values, index], strict=True), 1)


@package("torch_geometric.datasets")
def _dataset(run: Run, dotted: str, call: Call) -> Value | None:
    may_move = call.rest_keywords or any("transform" in name for name in call.keywords)
    harmless_call(run, call)
    return Unknown() if may_move else Dataset(Tensor(CPU, 1, parts=Movable()))


@function("torch_geometric.loader.DataLoader", "torch_geometric.data.DataLoader")
def _loader(run: Run, call: Call) -> Value:
    dataset = call.get(0, "dataset") or Unknown()
    if type(dataset) is not Dataset:  # graphs that the program holds may have been moved in place
        return harmless_call(run, call)
    return Loader(dataset, External(_COLLATE), True, run.site(call.node), forks=False, pins=False)


@function(_COLLATE)
def _collate(run: Run, call: Call) -> Value | None:
    graph = tensor_of(run, run.element(call.get(0, "data_list") or NONE, call.node))
    return graph and Tensor(graph.place, 1, parts=Movable())
