"""The C++ files of a project, and all the questions that the rules may ask about them."""

from codemods.libtorch.analysis.factories import Factories
from codemods.libtorch.analysis.flow import Flow
from codemods.libtorch.analysis.handling import Handlings
from codemods.libtorch.analysis.placement import Placement
from codemods.libtorch.analysis.reaching import Reaching
from codemods.libtorch.reading.classes import Classes
from codemods.libtorch.reading.expressions import Expressions
from codemods.libtorch.reading.includes import Includes
from codemods.libtorch.reading.legibility import Legibility
from codemods.libtorch.reading.names import Names
from codemods.libtorch.reading.references import References
from codemods.source import Project


class Program:
    """Each part builds on those above it, and works only when it is asked."""

    def __init__(self, project: Project, includes: Includes) -> None:
        self.names = names = Names(project, includes)
        self.classes = classes = Classes(names)
        self.expressions = expressions = Expressions(names, classes)
        self.factories = Factories(expressions)
        self.references = references = References(names, classes, expressions)
        self.flow = flow = Flow(names, expressions, references)
        self.reaching = Reaching(expressions, references, flow)
        self.handlings = Handlings(names, classes, expressions, references, flow)
        self.placement = Placement(
            names, expressions, references, self.handlings, self.reaching, self.factories
        )
        self.legibility = Legibility(names, classes)
