"""Values that take a long way to their fault, and paths that only look faulty."""

from tests.codemods.marked import assert_fault_and_near_miss, assert_marked, faulty_lines
from tests.support import cases, program

ON_GPU = "gpu = torch.ones(3, 4, device=device)\n"
MODULE = "class Net(nn.Module):\n    def __init__(self, part):\n        super().__init__()\n"


@cases(
    {
        "a method of a part": (
            MODULE
            + """\
        self.flow = part
    def density(self, x):
        total = torch.zeros(len(x))  # fault
        z, change = self.flow.inverse(x)
        total += change
""",
            "torch.zeros(len(x))",
            "0",
        ),
        "a network that the user gives": (
            MODULE
            + """\
        self.decoder = part
    def sample(self, count):
        return self.decoder(torch.randn(count, 4))  # fault
""",
            "decoder",
            "writer",
        ),
        "an abstract method": (
            """
            class Base(nn.Module):
                def score(self, batch):
                    raise NotImplementedError
                def predict(self, head):
                    return self.score(torch.tensor([[head]]))  # fault
            """,
            "Base(nn.Module)",
            "Base",
        ),
        "a base that is out of sight": (
            """
            from flows import Transform
            class Masked(Transform):
                def __init__(self):
                    super().__init__()
                    self.mask = torch.ones(3)  # fault
                def forward(self, x):
                    return x * self.mask
            """,
            "self.mask = torch.ones(3)",
            "self.register_buffer('mask', torch.ones(3))",
        ),
        "an attribute that setup makes": (
            """
            class Net(nn.Module):
                def setup(self):
                    self.scale = torch.ones(3)
                def forward(self, x):
                    return x * self.scale  # fault
            """,
            "ones(3)\n",
            "ones(3)\n    def send(self, to):\n        self.scale = self.scale.to(to)\n",
        ),
        "an attribute from outside": (
            "class Net(nn.Module):\n    def forward(self, x):\n"
            "        return x * self.mask  # fault\n"
            f"net = Net().to(device)\nnet.mask = torch.ones(4)\n{ON_GPU}net(gpu)",
            "ones(4)",
            "ones(4).to(device)",
        ),
        "a field": (
            """
            class Batch:
                rows: torch.Tensor
            def shifted(batch: Batch):
                return batch.rows + torch.arange(3)  # fault
            """,
            "torch.Tensor",
            "float",
        ),
        "a gradient": (
            """
            class Sign(torch.autograd.Function):
                @staticmethod
                def backward(ctx, gradient):
                    return gradient * torch.ones(3)  # fault
            """,
            "(torch.autograd.Function)",
            "",
        ),
        "a state dict": (
            "for entry in nn.Linear(2, 2).to(device).state_dict().values():\n"
            "    entry.numpy()  # fault",
            ".to(device)",
            "",
        ),
        "a cast": (f"{ON_GPU}gpu + gpu.type(torch.FloatTensor)  # fault", "FloatTensor", "float"),
        "a slice of an array": (
            f"{ON_GPU}np.zeros(4)[:] = gpu[0]  # fault",
            "[:] = gpu[0]",
            "[0] = gpu.sum()",
        ),
        "an index into an array": (f"{ON_GPU}np.zeros(4)[gpu.argmax(1)]  # fault", "(1)", "()"),
        "a wrapped tensor": (f"{ON_GPU}torch.LongTensor(gpu)  # fault", "LongTensor", "Tensor"),
        "padding in a list": (
            """
            def padded(rows):
                parts = [row.unsqueeze(0) for row in rows]
                parts.append(torch.zeros(1, 4))  # fault
                return torch.cat(parts)
            """,
            "torch.zeros",
            "parts[0].new_zeros",
        ),
        "a module that one path loses": (
            f"{ON_GPU}net = nn.Linear(4, 2)  # fault\n"
            "if options.half:\n    lib.halve(net)\nnet(gpu)",
            "if options.half:\n    ",
            "",
        ),
        "layers that no call is seen to reach": (
            MODULE
            + """\
        self.heads = [nn.Linear(4, 4)]  # fault
    def forward(self, x):
        return lib.run(self.heads, x)
""",
            "lib.run(self.heads, x)",
            "lib.run([head.to(x) for head in self.heads], x)",
        ),
        "a list that is moved": (
            "boxes = [torch.ones(2)]\nif options.gpu:\n    boxes.cuda()  # fault",
            "options.gpu",
            "hasattr(boxes, 'to')",
        ),
        "a loader that shuffles": (
            "torch.set_default_device(device)\nDataLoader(data, shuffle=True)  # fault",
            "True",
            "True, generator=order",
        ),
        "a loader in a block for the cpu": (
            "torch.set_default_device(device)\nwith torch.no_grad():\n"
            "    list(DataLoader(data, shuffle=True))  # fault",
            "no_grad()",
            "device('cpu')",
        ),
        "a default that is the cpu": (
            "torch.set_default_tensor_type('torch.cuda.FloatTensor')\n"
            "DataLoader(data, shuffle=True)  # fault",
            "cuda.",
            "",
        ),
        "a branch for another framework": (
            f"{ON_GPU}if lib.is_big(gpu):\n    gpu.numpy()  # fault",
            "is_big",
            "is_tf_tensor",
        ),
        "a legacy constructor": (
            "torch.FloatTensor(3, device=device)  # fault",
            "=device",
            "='cpu'",
        ),
    }
)
def test_a_fault_and_its_near_miss(case):
    assert_fault_and_near_miss(*case)


CONVERT = "def convert(x):\n    if {}:\n        return np.array(x)\n" + ON_GPU + "convert(gpu)"


@cases(
    {
        "a comparison of types": CONVERT.format("type(x) is not torch.Tensor"),
        "the name of a type": CONVERT.format("type(x).__name__ == 'ndarray'"),
        "a tensor type": CONVERT.format("not isinstance(x, torch.cuda.FloatTensor)"),
        "an image": "import PIL\n" + CONVERT.format("isinstance(x, PIL.Image.Image)"),
        "what comes with an array": "def convert(a, b: torch.Tensor):\n"
        "    if isinstance(a, np.ndarray):\n        return np.array(b)",
        "a function is no module": f"{ON_GPU}def net(x):\n    return x + torch.ones(4)\n"
        "if isinstance(net, nn.Module):\n    net(gpu)\nnet(torch.ones(4))",
        "one setting, asked twice": f"{ON_GPU}if options.mode == 'ctc':\n    y = torch.ones(4)\n"
        "else:\n    y = gpu\nif options.mode == 'ctc':\n    print(y)\nelse:\n    gpu + y",
        "a path that picks the cpu": "if options.small:\n    net = nn.Linear(4, 2)\n"
        "    device = 'cpu'\nelse:\n    net = nn.Linear(4, 2).to(device)\n"
        "net(torch.ones(4, device=device))",
        "a layer's weight is a parameter": MODULE + "        self.codes = nn.Linear(4, 4).weight\n"
        "    def forward(self, x):\n        return x @ self.codes",
        "a frozen parameter": MODULE
        + "        self.mask = nn.Parameter(torch.ones(4)).requires_grad_(False)\n"
        "    def forward(self, x):\n        return x * self.mask",
        "a number from numpy": MODULE + "        self.angle = torch.tensor(np.radians(part))\n"
        "    def forward(self, x):\n        return x * self.angle",
        "what an object keeps": "def score(results):\n"
        "    return results.get('top').detach().numpy()",
        "samples of a loader": "def pad(loader):\n    for row in loader:\n"
        "        torch.cat([row, torch.zeros(1)])",
        "an argument that is moved afterwards": "def take(rows: torch.Tensor):\n"
        "    return rows.index_select(0, torch.arange(2)).to(device)",
        "a method that gets copies": "class Fit:\n    def solve(self, a):\n"
        "        return a.detach() + torch.eye(3)\n"
        "    def run(self, x: torch.Tensor):\n        return self.solve(x.cpu())",
        "a data set": "class Series(Dataset):\n    def gaps(self, time: torch.Tensor):\n"
        "        return torch.cat([time, torch.ones(1)])",
        "entries that a loop replaces": f"{ON_GPU}batch = {{'a': [torch.ones(4)]}}\n"
        "for key in keys:\n    batch[key] = gpu\nnn.Linear(4, 2).to(device)(batch['a'])",
        "an empty result": "def flat(parts: list[torch.Tensor], y: torch.Tensor):\n"
        "    return y + (torch.cat(parts) if parts else torch.tensor([]))",
        "a helper that also takes arrays": "def turned(x):\n"
        "    return torch.from_numpy(x).flip(1) if isinstance(x, np.ndarray) else x\n"
        "def pick(x: torch.Tensor):\n    return turned(x)[torch.arange(2).cuda()]",
        "a 0-dim array": "PI = torch.from_numpy(np.asarray(np.pi))\n"
        "def area(r: torch.Tensor):\n    return PI * r",
        "what a batch says of itself": "def ids(batch):\n"
        "    return batch['meta']['id'].detach().numpy()",
        "a placeholder": MODULE + "        self.means = torch.tensor(())\n"
        "    def fit(self, x):\n        self.means = x.mean(0)\n"
        "    def forward(self, x):\n        return torch.cdist(x, self.means)",
        "where something happens to be": "x = torch.zeros(3, device=lib.load().spikes.device)\n"
        "x + torch.ones(3)",
        "a stand-in for None": "def step(x: torch.Tensor, cache=torch.zeros((0, 0))):\n"
        "    return torch.cat([cache, x]) if cache.size(0) else x\n"
        "def run(x: torch.Tensor):\n    return step(x)",
        "a function that converts its input": "def update(buffer):\n    rows = buffer.rows()\n"
        "    rows.numpy()\n    return rows.detach() + torch.ones(3)",
        "a size that a layer gives": MODULE + "        self.pool = part\n"
        "    def forward(self, x):\n        x, height = self.pool(x)\n"
        "        return torch.arange(height) * height",
        "a tensor of another framework": "import tensorflow as tf\ndef plain(x):\n"
        "    return x.numpy() if isinstance(x, tf.Tensor) else x.cpu()\n"
        "plain(torch.ones(3, device=device))",
        "an encoding that may be given": "from transformers import AutoModel\n"
        "model = AutoModel.from_pretrained('m').to(device)\n"
        "def embed(inputs, text):\n    if inputs is None:\n"
        "        inputs = tokenizer(text, return_tensors='pt')\n"
        "    for key in inputs.keys():\n        inputs[key] = inputs[key].to(device)\n"
        "    return model(**inputs)",
        "a network that the function builds": "def fit(x: torch.Tensor):\n    model = lib.build()\n"
        "    return model(x) - torch.zeros(3)",
    }
)
def test_a_path_that_does_not_fail(case):
    assert_marked(case)


def test_a_file_of_another_framework_has_no_latent_fault():
    text = "def states(self, ids):\n    found = self.encoder(ids.reshape(1, -1))[0]\n"
    text += "    return found.numpy()\n"
    assert faulty_lines({"main.py": f"import torch\n{text}"}) == {"return found.numpy()"}
    assert not faulty_lines({"main.py": f"import tensorflow\n{text}", "other.py": "import torch"})


LIBRARY = "def shift(x):\n    return x.detach() + torch.ones(3)\n"


@cases(
    {
        "an example beside it": ("examples/demo.py", {"return x.detach() + torch.ones(3)"}),
        "the script above it": ("train.py", set()),
    }
)
def test_who_speaks_for_a_library(case):
    caller, expected = case
    header = program("", device=False)["main.py"]
    files = {
        "lib/__init__.py": header + LIBRARY,
        caller: header + "from lib import shift\nshift(torch.ones(3))\n",
    }
    assert faulty_lines(files) == expected


@cases({"published": ({"setup.py": ""}, 1), "not published": ({}, 0)})
def test_a_default_device_outside_a_published_package(case):
    more, count = case
    header = program("", device=False)["main.py"]
    demo = header + "import lib\ntorch.set_default_device('cuda')\n"
    assert (
        len(faulty_lines({"lib/__init__.py": header + LIBRARY, "demo.py": demo, **more})) == count
    )
