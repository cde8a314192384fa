"""Distributed jobs. Gloo carries every message, even in a group that behaves like NCCL."""

import torch


def install() -> None:
    if not torch.distributed.is_available():
        return
    from . import collectives, groups, wrappers  # these need a build with torch.distributed

    groups.install()
    collectives.install()
    wrappers.install()
