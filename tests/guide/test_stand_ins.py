"""What a run settles, and what it must leave alone. The fixes here are not vetted."""

import difflib
from functools import partial

import pytest

import codemods
from codemods import Category
from devfix.guide import observe
from devfix.verify import Change, Device, Runner, RunOptions, change_of
from devfix.workspace import discover
from tests.support import cases, program, write_tree

MODEL = "import toolkit\nmodel = nn.Linear(4, 2).to(device)\n"


@pytest.fixture
def guided(project, quick_python):
    """The result of a guided repair, and whether the repaired program passes."""

    def guided(files, **options):
        write_tree(project, files)
        [workspace] = discover([project])
        with Runner([workspace], RunOptions(f"{quick_python} main.py")) as runner:
            assert runner.run(Change(), Device.SIMULATED).record.faults
            watch = partial(observe, runner, workspace)
            result = codemods.repair(workspace.project(), observe=watch, **options)
            assert result.errors == {}
            return result, runner.run(change_of([(workspace, result)]), Device.SIMULATED).passed

    return guided


def added(result):
    texts = ((each.before.decode(), each.after.decode()) for each in result.rewrites)
    diffs = (difflib.ndiff(old.splitlines(), new.splitlines()) for old, new in texts)
    return [line[2:].strip() for diff in diffs for line in diff if line[0] == "+"]


REPAIRED = {
    "a network from a library": (
        """
        import toolkit
        model = toolkit.create("linear")
        model.eval()
        model(torch.ones(2, 4, device=device))
        """,
        ['model = toolkit.create("linear").to(device)'],
    ),
    "a layer class picked by getattr": (
        """
        layer = getattr(nn, "linear".title())(4, 2)
        layer(torch.ones(2, 4, device=device))
        """,
        ['layer = getattr(nn, "linear".title())(4, 2).to(device)'],
    ),
    "a module that a library was given, and did not move": (
        """
        import toolkit
        model = nn.Linear(4, 2)
        toolkit.instantiate(lambda watched: None, watched=model)
        model(torch.ones(2, 4, device=device))
        """,
        ["model = nn.Linear(4, 2).to(device)"],
    ),
    "a layer read from a ModuleDict by attribute": (
        """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.parts = nn.ModuleDict(dict(positions=nn.Embedding(8, 4)))

            def forward(self, x):
                positions = torch.arange(x.size(0))
                return x + getattr(self.parts, "positions".lower())(positions)

        Net().to(device)(torch.ones(2, 4, device=device))
        """,
        ["positions = torch.arange(x.size(0), device=x.device)"],
    ),
    "tuples with a string, under enumerate": (
        MODEL
        + """
batches = toolkit.instantiate(lambda: [(torch.ones(2, 4), "a", torch.ones(2, 2))])
for step, (x, name, y) in enumerate(batches):
    print(name, F.mse_loss(model(x), y).item())
""",
        ["x = x.to(device)", "y = y.to(device)"],
    ),
    "a dict batch unpacked into a library's network": (
        """
        import toolkit
        model = toolkit.create("encoder", device)
        samples = [{"tokens": torch.tensor([1, 2]), "label": 0, "id": "a"}]
        for batch in DataLoader(samples, collate_fn=toolkit.PaddingCollator()):
            del batch["id"], batch["label"]
            model(**batch)
        """,
        [
            'batch["tokens"] = batch["tokens"].to(device)',
            'batch["mask"] = batch["mask"].to(device)',
        ],
    ),
    "a dict batch taken with next": (
        """
        import toolkit
        model = toolkit.create("encoder", device)
        samples = [{"tokens": torch.tensor([1, 2]), "label": 0, "id": "a"}]
        batch = next(iter(DataLoader(samples, collate_fn=toolkit.PaddingCollator())))
        model(batch["tokens"], batch["mask"])
        """,
        [
            'batch["tokens"] = batch["tokens"].to(device)',
            'batch["mask"] = batch["mask"].to(device)',
        ],
    ),
    "a pair taken with next": (
        MODEL
        + """
x, y = next(toolkit.instantiate(lambda: iter([(torch.ones(2, 4), torch.ones(2, 2))])))
F.mse_loss(model(x), y)
""",
        ["x = x.to(device)", "y = y.to(device)"],
    ),
    "a dict that a library returns": (
        """
        import toolkit
        model = toolkit.create("encoder", device)
        ones = torch.ones(1, 2).long()
        inputs = toolkit.instantiate(dict, tokens=ones, mask=ones)
        model(**inputs)
        """,
        ["inputs = {key: value.to(device) for key, value in inputs.items()}"],
    ),
    "a library function that mixes its arguments": (
        """
        import toolkit
        weights = torch.ones(4)
        toolkit.instantiate(torch.dot, input=torch.ones(4, device=device), tensor=weights)
        """,
        ["weights = torch.ones(4, device=device)"],
    ),
    "a device in a settings object": (
        """
        import json, types
        text = json.dumps({"where": str(device)})
        del device
        settings = types.SimpleNamespace(**json.loads(text))
        model = nn.Linear(4, 2).to(settings.where)
        for (x,) in DataLoader(TensorDataset(torch.ones(2, 4))):
            model(x)
        """,
        ["x = x.to(settings.where)"],
    ),
    "a parameter that holds the device, and is never read": (
        """
        import toolkit
        del device
        def evaluate(network, where):
            for (x,) in DataLoader(TensorDataset(torch.ones(2, 4))):
                network(x)

        network = toolkit.create("linear", toolkit.resolve("auto"))
        toolkit.instantiate(evaluate, network=network, where=toolkit.resolve("auto"))
        """,
        ["x = x.to(where)"],
    ),
    "two settings that agree only in this run": (
        """
        import toolkit
        del device
        first, second = toolkit.resolve("auto"), toolkit.resolve("auto")
        model = toolkit.create("linear", second)
        for (x,) in DataLoader(TensorDataset(torch.ones(2, 4))):
            model(x)
        """,
        ["x = x.to(next(model.parameters()).device)"],
    ),
    "a name for another GPU": (
        """
        import toolkit
        spare = toolkit.resolve("cuda:1")
        model = toolkit.create("linear", spare)
        for (x,) in DataLoader(TensorDataset(torch.ones(2, 4))):
            model(x)
        """,
        ["x = x.to(spare)"],
    ),
    "a fault that only the first fix uncovers": (
        MODEL
        + """
for graphs in toolkit.graph_batches(1):
    predicted = model(graphs.nodes).argmax(1)
    F.cross_entropy(model(graphs.nodes), graphs.targets)
    toolkit.accuracy(predicted, [0] * 6)
""",
        ["graphs = graphs.to(device)", "toolkit.accuracy(predicted.cpu(), [0] * 6)"],
    ),
    "a tensor that a library also needs on the CPU": (
        MODEL
        + """
taper = toolkit.window(4)
toolkit.accuracy(taper, taper)
model(torch.ones(2, 4, device=device) * taper)
""",
        ["model(torch.ones(2, 4, device=device) * taper.to(device))"],
    ),
    "a scalar and an index, which may stay": (
        MODEL
        + """
scale = toolkit.instantiate(torch.tensor, data=2.0)
rows = toolkit.instantiate(torch.tensor, data=[0])
taper = toolkit.window(4)
model(torch.ones(2, 4, device=device)[rows] * scale * taper)
""",
        ["taper = toolkit.window(4).to(device)"],
    ),
    "a project module inside a library's container": (
        """
        import toolkit
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 2)

            def forward(self, x):
                return self.layer(x)

        model = toolkit.instantiate(lambda: nn.Sequential(Block()).to(device))
        for (x,) in DataLoader(TensorDataset(torch.ones(2, 4))):
            model(x)
        """,
        ["x = x.to(device)"],
    ),
}


@cases(REPAIRED)
def test_the_fix_lands_at_the_cause(case, guided):
    main, expected = case
    result, passes = guided(program(main))
    assert added(result) == expected
    assert passes
    assert result.findings == []


def test_a_fault_inside_a_library_gets_no_edit(guided):
    result, passes = guided(program(MODEL + "toolkit.add_noise(torch.ones(4, device=device))"))
    assert (result.rewrites, result.findings, passes) == ([], [], False)


def test_a_value_that_is_sometimes_a_string_gets_no_move_of_its_own(guided):
    main = """
for item in toolkit.instantiate(lambda: [torch.ones(2, 4), "end"]):
    if item.__class__ is not str:
        model(item)
"""
    result, passes = guided(program(MODEL + main))
    assert added(result) == ["model(item.to(device))"]
    assert passes


def test_a_run_makes_a_latent_finding_a_crash(guided):
    layers = """
    def shifted(x: torch.Tensor):
        return x + torch.ones(4)

    def unused(x: torch.Tensor):
        return x + torch.zeros(4)
    """
    main = """
    import importlib
    importlib.import_module("lay" + "ers").shifted(torch.ones(4, device=device))
    """
    files = program(main, layers=layers)
    read = codemods.check(codemods.Project.from_texts(files)).findings
    assert [each.category for each in read] == [Category.LATENT, Category.LATENT]
    result, _ = guided(files, accept=lambda proposal: False)
    assert [each.category for each in result.findings] == [Category.CRASH, Category.LATENT]
    assert [each.fingerprint for each in result.findings] == [each.fingerprint for each in read]
    assert result.found_by_running == frozenset()


def test_the_rounds_have_a_cap(guided, monkeypatch):
    monkeypatch.setattr("codemods.engine.rounds._MAX_GUIDED_ROUNDS", 1)
    result, passes = guided(program(REPAIRED["a fault that only the first fix uncovers"][0]))
    assert (len(result.applied), len(result.findings)) == (1, 1)
    assert result.ran_out_of_rounds
    assert not passes
