from codemods.models.torch.operators import TABLE

from .table import generate

TABLE.write_text(generate(), encoding="utf-8", newline="\n")
