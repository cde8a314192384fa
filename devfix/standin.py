"""The released import path of `devfix.simulator.standin`."""

from devfix.simulator.standin import Program, Session, StandinError

__all__ = ["Program", "Session", "StandinError"]
