from textwrap import dedent

from tests.support import cases, changes, findings, program

RULE = "batch-not-moved"
DATA = """
loader = DataLoader(TensorDataset(torch.randn(8, 4), torch.randint(2, (8,))), batch_size=4)
"""
SETUP = DATA + "model = nn.Linear(4, 2).to(device)\n"
DICTS = """
class Rows(Dataset):
    def __getitem__(self, i):
        return {"x": torch.randn(4), "y": i % 2, "name": f"row {i}", "weight": torch.rand(1)}
loader = DataLoader(Rows(), batch_size=4)
model = nn.Linear(4, 2).to(device)
"""
UNKNOWN_DATA = """
import somewhere
loader = DataLoader(somewhere.dataset(), batch_size=4)
model = nn.Linear(4, 2).to(device)
"""
LOSS = "    F.cross_entropy(model(x), y).backward()\n"
BOTH = ["+x = x.to(device)", "+y = y.to(device)"]


def added(setup, code, **options):
    lines = changes(program(setup + dedent(code), **options), RULE)
    return [line for line in lines if line.startswith("+")]


@cases(
    {
        "bare": "for x, y in loader:",
        "enumerate": "for i, (x, y) in enumerate(loader, 1):",
        "tqdm": "from tqdm import tqdm\nfor x, y in tqdm(loader, desc='a'):",
        "tqdm outside": "import tqdm.auto as t\nfor i, (x, y) in t.tqdm(enumerate(loader)):",
        "named bar": "from tqdm import tqdm\nbar = tqdm(loader)\nfor x, y in bar:",
        "zip": "for (x, y), _ in zip(loader, range(3)):",
        "islice": "import itertools\nfor x, y in itertools.islice(loader, 2):",
        "dict of loaders": "loaders = {'a': loader, 'b': loader}\nfor x, y in loaders[input()]:",
        "generator": "def batches():\n    for b in loader:\n        yield b\n"
        "for x, y in batches():",
        "list": "for x, y in [(torch.randn(2, 4), torch.zeros(2).long()) for _ in range(2)]:",
        "list target": "for [x, y] in loader:",
    }
)
def test_loop_wrappers(case):
    assert added(SETUP, f"{case}\n{LOSS}") == BOTH


@cases(
    {
        "any name": ("where = 'cuda' if torch.cuda.is_available() else 'cpu'", "where"),
        "branches": (
            "if torch.cuda.is_available():\n    dev = torch.device('cuda')\n"
            "elif torch.backends.mps.is_available():\n    dev = torch.device('mps')\n"
            "else:\n    dev = torch.device('cpu')",
            "dev",
        ),
        "accelerator": (
            "unit = torch.accelerator.current_accelerator() if torch.accelerator.is_available()"
            " else 'cpu'",
            "unit",
        ),
        "argparse": (
            "import argparse\np = argparse.ArgumentParser()\n"
            "p.add_argument('--device', default='cpu')\nargs = p.parse_args()",
            "args.device",
        ),
        "configuration": ("import settings\ncfg = settings.load()", "cfg.device"),
        "class attribute": (
            "class Config:\n    device = 'cuda:1' if torch.cuda.is_available() else 'cpu'",
            "Config.device",
        ),
        "function": (
            "def pick():\n    if not torch.cuda.is_available():\n        return 'cpu'\n"
            "    return 'cuda'\ntarget = pick()",
            "target",
        ),
    }
)
def test_the_users_own_device_name_is_used(case):
    choice, name = case
    setup = f"{choice}\n{DATA}model = nn.Linear(4, 2).to({name})\n"
    expected = [f"+x = x.to({name})", f"+y = y.to({name})"]
    assert added(setup, f"for x, y in loader:\n{LOSS}", device=False) == expected


@cases(
    {
        "guard": "model = nn.Linear(4, 2)\nif torch.cuda.is_available():\n    model.cuda()\n",
        "rebound name": "d = torch.device('cuda:1')\nmodel = nn.Linear(4, 2).to(d)\nd = 'cpu'\n",
        "name on one branch": """
import argparse
args = argparse.ArgumentParser().parse_args()
model = nn.Linear(4, 2)
if args.cuda:
    gpu = torch.device("cuda")
    model.to(gpu)
""",
    }
)
def test_the_weights_give_the_device_where_no_name_does(case):
    assert added(DATA + case, f"for x, y in loader:\n{LOSS}", device=False) == [
        "+device = next(model.parameters()).device",
        *BOTH,
    ]


def test_a_local_that_shadows_the_device_is_not_used():
    code = """
        def run():
            for x, y in loader:
                print(model(x))
            device = "done"
            return device
        run()
    """
    assert added(SETUP, code) == ["+x = x.to(next(model.parameters()).device)"]


def test_a_loop_that_also_serves_a_cpu_model_follows_the_model():
    code = """
        def run(net):
            for x, y in loader:
                print(net(x))
        run(model)
        run(nn.Linear(4, 2))
    """
    assert added(SETUP, code) == ["+x = x.to(next(net.parameters()).device)"]


@cases(
    {
        "unpacked": (SETUP, f"for batch in loader:\n    x, y = batch\n{LOSS}", BOTH),
        "unknown data set": (UNKNOWN_DATA, f"for x, y in loader:\n{LOSS}", BOTH),
        "next": (SETUP, "x, y = next(iter(loader))\nprint(model(x))", BOTH[:1]),
        "dict": (
            DICTS,
            "for b in loader:\n    F.cross_entropy(model(b['x']), b['y'])\n    print(b['name'])",
            ['+b["x"] = b["x"].to(device)', '+b["y"] = b["y"].to(device)'],
        ),
        "unknown dict": (
            UNKNOWN_DATA,
            'for b in loader:\n    model(b["x"])\n    somewhere.log(b["name"])',
            ['+b["x"] = b["x"].to(device)'],
        ),
        "named entry": (
            DICTS,
            'for b in loader:\n    x = b["x"]\n    model(x)',
            ['+x = b["x"].to(device)'],
        ),
        "indexed": (UNKNOWN_DATA, "for b in loader:\n    model(b[0])", ["+model(b[0].to(device))"]),
        "partly moved": (SETUP, f"for x, y in loader:\n    x = x.to(device)\n{LOSS}", BOTH[1:]),
        "method operand": (
            SETUP,
            "for x, y in loader:\n    model(x.to(device)).argmax(1).eq(y.view(-1)).sum()",
            BOTH[1:],
        ),
        "mixed on the CPU first": (SETUP, "for x, y in loader:\n    model(x * y[:, None])", BOTH),
        "third-party network": (
            DATA + "from torchvision import models\nmodel = models.resnet18().to(device)\n",
            f"for x, y in loader:\n{LOSS}",
            BOTH,
        ),
        "registry": (
            DATA
            + """
class A(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(3))
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
class B(A):
    def forward(self, x):
        return super().forward(x).relu()
model = {"a": A, "b": B}[input()]().to(device)
""",
            f"for x, y in loader:\n{LOSS}",
            BOTH,
        ),
    }
)
def test_exactly_the_elements_that_meet_the_device_are_moved(case):
    setup, code, expected = case
    assert added(setup, code) == expected


@cases(
    {
        "numpy in the loop": "    y.numpy()",
        "numpy after the loop": "    kept.append(y)\nnp.concatenate(kept)",
        "numpy in the next round": "    if kept:\n        kept.numpy()\n    kept = y",
        "unknown function": "    somewhere.score(y)",
        "cpu operand": "    print(model(x).argmax(1).cpu() == y)",
        "indexes a cpu tensor": "    torch.arange(9)[y]",
        "on a branch that is off": "    if VERBOSE:\n        y.numpy()",
        "in a handler": "    try:\n        step()\n    except OSError:\n        y.numpy()",
        "captured": "    somewhere.later(lambda: y.numpy())",
    }
)
def test_an_element_that_is_also_wanted_on_the_cpu_moves_only_for_its_use(case):
    code = f"import somewhere\nkept = []\nVERBOSE = False\nfor x, y in loader:\n{LOSS}{case}"
    assert added(SETUP, code) == [BOTH[0], "+F.cross_entropy(model(x), y.to(device)).backward()"]


def test_a_piece_that_may_be_a_list_is_not_moved_at_the_top():
    code = """
        for x, y in loader:
            if somewhere.two_views():
                print(x[0].shape)
            else:
                model(x)
    """
    assert added(UNKNOWN_DATA, code) == ["+model(x.to(device))"]


def test_dicts_that_outlive_the_loop_are_not_changed_in_place():
    code = """
        batches = [{"x": torch.randn(2, 4)}]
        for b in batches:
            model(b["x"])
        batches[0]["x"].numpy()
    """
    assert added(SETUP, code) == ['+model(b["x"].to(device))']


@cases(
    {
        "model on the cpu": DATA + f"model = nn.Linear(4, 2)\nfor x, y in loader:\n{LOSS}",
        "model moved back": SETUP + f"model.cpu()\nfor x, y in loader:\n{LOSS}",
        "model moved inside": SETUP
        + """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)
    def forward(self, x):
        return self.fc(x.to(self.fc.weight.device))
net = Net().to(device)
for x, y in loader:
    net(x)
""",
        "guarded moves": DATA
        + "use = torch.cuda.is_available()\nmodel = nn.Linear(4, 2)\nif use:\n    model.cuda()\n"
        + f"for x, y in loader:\n    if use:\n        x, y = x.cuda(), y.cuda()\n{LOSS}",
        "cpu branch": SETUP
        + "for x, y in loader:\n    model(x) if device.type == 'cpu' else model(x.cuda())",
        "accelerate": SETUP
        + "from accelerate import Accelerator\nloader = Accelerator().prepare(loader)\n"
        + f"for x, y in loader:\n{LOSS}",
        "model handed to a framework": SETUP
        + f"import lightning\nlightning.Trainer().fit(model)\nfor x, y in loader:\n{LOSS}",
        "data already on the device": "model = nn.Linear(4, 2).to(device)\n"
        + "data = TensorDataset(torch.randn(8, 4, device=device), torch.ones(8).to(device))\n"
        + f"for x, y in DataLoader(data):\n{LOSS}",
        "collate moves": SETUP
        + "from torch.utils.data import default_collate\n"
        + "move = lambda rows: [t.to(device) for t in default_collate(rows)]\n"
        + f"for x, y in DataLoader(loader.dataset, collate_fn=move):\n{LOSS}",
        "unknown collate": UNKNOWN_DATA
        + f"for x, y in DataLoader(loader.dataset, collate_fn=somewhere.collate):\n{LOSS}",
        "recursive helper": DICTS
        + """
def move(item):
    if isinstance(item, dict):
        return {key: move(value) for key, value in item.items()}
    return item.to(device) if torch.is_tensor(item) else item
for b in loader:
    b = move(b)
    F.cross_entropy(model(b["x"]), b["y"])
""",
        "keys moved in a loop": UNKNOWN_DATA
        + "for b in loader:\n    for k in b:\n        b[k] = b[k].to(device)\n    model(b['x'])",
        "known keys moved in a loop": DICTS
        + "for b in loader:\n    for k in ['x', 'y']:\n        b[k] = b[k].to(device)\n"
        + "    model(b['x'])",
        "moved in place by a library": UNKNOWN_DATA
        + "for b in loader:\n    somewhere.move(b, device)\n    model(b['x'])",
        "container moves itself": UNKNOWN_DATA
        + "for b in loader:\n    b.to(device)\n    model(b.x)",
        "legacy type": SETUP
        + "T = torch.cuda.FloatTensor if torch.cuda.is_available() else torch.FloatTensor\n"
        + "for x, y in loader:\n    model(x.type(T))",
        "copied into a device tensor": SETUP
        + "slot = torch.empty(4, 4, device=device)\nfor x, y in loader:\n    model(slot.copy_(x))",
        "indices": "table = torch.randn(8, 4).to(device)\n"
        + "for rows in DataLoader(range(8), batch_size=2):\n    table[rows].sum()",
        "unknown loader": "def run(loader):\n    model = nn.Linear(4, 2).to(device)\n"
        + "    for x, y in loader:\n        model(x)",
    }
)
def test_near_misses(case):
    assert findings(program(case), RULE) == []


def test_a_helper_is_checked_in_the_context_of_its_callers():
    helper = "def run(model, loader, device):\n    for x, y in loader:\n        model(x)\n"
    files = program(SETUP + "from helper import run\nrun(model, loader, device)", helper=helper)
    (finding,) = findings(files, targets=["helper.py"])
    assert finding.message == "`x` is still on the CPU when it reaches `model`"
    assert ("main.py", "`model` is moved to `device` here") in [
        (note.site.path, note.message) for note in finding.related
    ]


def test_a_loop_over_tensors_and_strings_is_not_moved_at_its_top():
    code = """
        model = nn.Linear(4, 2).to(device)
        for item in [torch.ones(2, 4), "end"]:
            if item.__class__ is not str:
                model(item)
        """
    assert changes(program(code)) == ["-model(item)", "+model(item.to(device))"]


ENDLESS = """
class Endless:
    def __init__(self, loader):
        self.batches = iter(loader)
    def next(self):
        return next(self.batches)
def main():
    model, batches = nn.Linear(4, 2).to(device), Endless(loader)
    x, y = batches.next()
    {}
main()
"""


def test_a_batch_that_a_helper_returns_is_moved_where_it_is_used():
    assert added(DATA, ENDLESS.format("F.cross_entropy(model(x), y)")) == [
        "+F.cross_entropy(model(x.to(device)), y.to(device))"
    ]


def test_a_returned_batch_that_stays_on_the_cpu_is_left_alone():
    assert added(DATA, ENDLESS.format("print(x.numpy(), y + 1)")) == []
