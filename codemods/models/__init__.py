"""What libraries do. Importing a model registers it with the analysis, which imports none."""

from codemods.models import (  # noqa: F401
    accelerate,
    argparse,
    einops,
    geometric,
    lightning,
    matplotlib,
    numpy,
    scipy,
    sklearn,
    stable_baselines,
    standard,
    torchmetrics,
    torchvision,
    transformers,
    unknowns,
)
from codemods.models.torch import (  # noqa: F401
    callers,
    checkpoints,
    discards,
    distributed,
    distributions,
    hardware,
    indexing,
    layer_moves,
    library,
    loaders,
    methods,
    modules,
    stranded,
)
