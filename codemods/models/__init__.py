"""What libraries do. Importing a model registers it with the analysis, which imports none."""

from codemods.models import (  # noqa: F401
    argparse,
    einops,
    matplotlib,
    numpy,
    sklearn,
    standard,
    torchvision,
    transformers,
    unknowns,
)
from codemods.models.torch import (  # noqa: F401
    checkpoints,
    discards,
    hardware,
    indexing,
    layer_moves,
    library,
    loaders,
    methods,
    modules,
    stranded,
)
