"""What each library moves, what it leaves, and what it needs on the CPU."""

from tests.codemods.marked import assert_fault_and_near_miss
from tests.support import cases, changes, findings, program

ACCELERATE = """
from accelerate import Accelerator
accelerator = Accelerator()
loader = DataLoader(TensorDataset(torch.ones(8, 4)))
model, optimizer = accelerator.prepare(nn.Linear(4, 2), make_optimizer())
for (x,) in loader:  # fault
    model(x)
"""
FABRIC = """
from lightning import Fabric
fabric = Fabric()
model = fabric.setup(nn.Linear(4, 2))
loader = DataLoader(TensorDataset(torch.ones(8, 4)))
for (x,) in loader:  # fault
    model(x)
"""
LIGHTNING = """
import lightning as L
import torchmetrics
class Lit(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.metrics = dict(acc=torchmetrics.Accuracy("binary"))  # fault
    def training_step(self, batch, index):
        x, y = batch
        self.metrics["acc"](x, y)
L.Trainer().fit(Lit(), loader)
"""
METRIC = """
import torchmetrics
from torchmetrics.classification import BinaryF1Score, BinaryAUROC
metric = BinaryF1Score()  # fault
metric.update(torch.ones(3, device=device), torch.ones(3, device=device))
"""
TRAINER = """
from transformers import AutoModel, AutoTokenizer, Trainer, TrainingArguments
model, tokenizer = AutoModel.from_pretrained("m"), AutoTokenizer.from_pretrained("m")
Trainer(model=model, args=TrainingArguments("out")).train()
inputs = tokenizer("text", return_tensors="pt")  # fault
model(**inputs)
"""
MAPPED = """
from transformers import AutoModelForCausalLM
model = AutoModelForCausalLM.from_pretrained("m", device_map="cuda")
ids = torch.tensor([[1, 2]])  # fault
model(ids)
"""
GRAPHS = """
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv
conv = GCNConv(3, 3).to(device)
for graph in DataLoader(TUDataset("data", "MUTAG")):  # fault
    conv(graph.x, graph.edge_index)
"""
AGENT = """
from stable_baselines3 import PPO
agent = PPO("MlpPolicy", env).learn(10)
observation = torch.zeros(1, 4)  # fault
agent.policy.predict_values(observation)
"""
COLLECTIVE = """
import os
import torch.distributed as dist
dist.init_process_group("nccl")
rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
total = torch.tensor(1.0)  # fault
dist.all_reduce(total)
"""
WRAPPED = """
from torch.nn.parallel import DistributedDataParallel
network = nn.Linear(4, 2)  # fault
DistributedDataParallel(network, device_ids=[0])
"""
PRIOR = """
prior = torch.distributions.Normal(torch.zeros(3), 1.0)  # fault
prior.log_prob(torch.ones(3, device=device))
"""
SAMPLE = """
noise = torch.distributions.Gumbel(0, 1).sample((3,))  # fault
torch.ones(3, device=device) + noise
"""
ON_GPU = "gpu = torch.ones(3, 4, device=device)\n"


@cases(
    {
        "accelerate, a prepared loader": (
            ACCELERATE,
            "in loader",
            "in accelerator.prepare(loader)",
        ),
        "accelerate on the cpu": (ACCELERATE, "Accelerator()", "Accelerator(cpu=True)"),
        "accelerate without placement": (ACCELERATE, "r()\nl", "r(device_placement=False)\nl"),
        "fabric": (FABRIC, "in loader", "in fabric.setup_dataloaders(loader)"),
        "fabric on the cpu": (FABRIC, "Fabric()", "Fabric(accelerator='cpu')"),
        "lightning": (
            LIGHTNING,
            'dict(acc=torchmetrics.Accuracy("binary"))',
            'nn.ModuleDict(dict(acc=torchmetrics.Accuracy("binary")))',
        ),
        "a moved metric": (METRIC, "Score()", "Score().to(device)"),
        "a metric that keeps lists": (METRIC, "BinaryF1Score()", "BinaryAUROC()"),
        "a collection of metrics": (
            METRIC.replace("BinaryF1Score()", "torchmetrics.MetricCollection([BinaryF1Score()])"),
            "()])",
            "()]).to(device)",
        ),
        "a trainer on the cpu": (TRAINER, '"out"', '"out", use_cpu=True'),
        "a map over devices": (MAPPED, '"cuda"', '"auto"'),
        "generate moves its inputs": (MAPPED, "model(ids)", "model.generate(ids)"),
        "a graph moves in place": (GRAPHS, "    conv(", "    graph = graph.to(device)\n    conv("),
        "a transform may move graphs": (GRAPHS, '"MUTAG"', '"MUTAG", transform=send'),
        "predict moves its input": (AGENT, "policy.predict_values", "predict"),
        "an agent on the cpu": (AGENT, "env)", "env, device='cpu')"),
        "gloo": (COLLECTIVE, "nccl", "gloo"),
        "another group": (COLLECTIVE, "(total)", "(total, group=host_group)"),
        "ddp without a gpu": (WRAPPED, ", device_ids=[0]", ""),
        "a distribution of numbers": (PRIOR, "torch.zeros(3)", "0.0"),
        "a 0-dim sample": (SAMPLE, "(3,)", ""),
        "einops": (
            f"import einops\n{ON_GPU}einops.einsum(gpu, torch.ones(4), 'a b, b -> a')  # fault",
            "torch.ones(4)",
            "gpu[0]",
        ),
        "torchvision": (
            f"from torchvision.ops import nms\n{ON_GPU}nms(gpu, torch.ones(3), 0.5)  # fault",
            "torch.ones(3),",
            "gpu[:, 0],",
        ),
        "scipy": (
            f"import scipy\n{ON_GPU}scipy.optimize.linear_sum_assignment(gpu)  # fault",
            "(gpu)",
            "(gpu.cpu())",
        ),
        "pandas": (f"import pandas\n{ON_GPU}pandas.DataFrame(gpu)  # fault", "(gpu)", "([gpu])"),
    }
)
def test_a_fault_and_its_near_miss(case):
    assert_fault_and_near_miss(*case)


@cases(
    {
        "accelerate": (ACCELERATE, "x = x.to(accelerator.device)"),
        "a metric": (METRIC, "metric = BinaryF1Score().to(device)  # fault"),
        "a trainer": (
            TRAINER,
            'inputs = tokenizer("text", return_tensors="pt").to(model.device)  # fault',
        ),
        "a whole graph": (GRAPHS, "graph = graph.to(device)"),
        "an agent": (AGENT, "observation = torch.zeros(1, 4, device=agent.device)  # fault"),
        "a sample keeps its numbers": (
            SAMPLE,
            "noise = torch.distributions.Gumbel(0, 1).sample((3,)).to(device)  # fault",
        ),
    }
)
def test_the_fix_speaks_as_the_library_does(case):
    text, line = case
    assert [each[1:] for each in changes(program(text)) if each[0] == "+"] == [line]


def test_a_collective_gets_the_gpu_of_its_process():
    added = changes(program(COLLECTIVE, device=False))[-1]
    assert added == "+total = torch.tensor(1.0, device=rank)  # fault"


GRAPH = """
import numpy as np
from torch_geometric.datasets import Planetoid
graph = Planetoid("data", "Cora")[0].to(device)
np.log(graph.x.numpy())  # fault
"""
STEP = """
import lightning as L
import numpy as np
class Base(L.LightningModule):
    pass
class Lit(Base):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(2)
    def validation_step(self, batch, index):
        batch["y"].numpy()  # fault
"""
SCALED = STEP.replace("ones(2)", "ones(2)  # fault").replace(".numpy()  # fault", " * self.scale")
SAVED = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.detach())
        return x * x
    @staticmethod
    def backward(ctx, gradient):
        (kept,) = ctx.saved_tensors
        kept.numpy()  # fault
"""
PREPARED = """
from accelerate import Accelerator
accelerator = Accelerator()
model = accelerator.prepare(nn.Linear(4, 2))
accelerator.unwrap_model(model, keep_fp32_wrapper=False).eval()
model(torch.ones(4))  # fault
"""
TEACHER = """
from lightning import Fabric
fabric = Fabric()
with torch.no_grad():
    teacher = nn.Linear(4, 2)  # fault
teacher(torch.ones(4, device=fabric.device))
"""
RESULTS = """
import torchmetrics
metrics = torchmetrics.MetricCollection({"f1": torchmetrics.F1Score("binary")}).to(device)
metrics.compute()["f1"].numpy()  # fault
"""


@cases(
    {
        "a graph's counts are numbers": (GRAPH, "graph.x.numpy()", "0.8 * graph.num_nodes"),
        "a graph goes back in place": (GRAPH, "np.log(", "graph.cpu()\nnp.log("),
        "a graph moves some attributes": (GRAPH, "(device)", "(device, 'edge_index')"),
        "a batch may hold strings": (STEP, 'batch["y"].numpy()', 'np.array(batch["name"])'),
        "a base class moves the batch": (STEP, "pass", "def transfer_batch_to_device(s, b): ..."),
        "a hook moves an attribute": (
            SCALED,
            "    def validation_step",
            "    def on_fit_start(self):\n        self.scale = self.scale.to(self.device)\n"
            "    def validation_step",
        ),
        "a saved copy on the cpu": (SAVED, "x.detach()", "x.detach().cpu()"),
        "an unwrapped model goes back": (PREPARED, ".eval()", ".cpu()"),
        "a trainer's model goes back": (
            TRAINER.replace(".train()", ".model.eval()"),
            ".eval()",
            ".cpu()",
        ),
        "fabric builds on its device": (TEACHER, "torch.no_grad()", "fabric.init_module()"),
        "generate moves its special tokens": (
            MAPPED,
            "model(ids)",
            "model.generate(ids.to(model.device), eos_token_id=torch.tensor([1, 2]))",
        ),
        "the results of a collection": (RESULTS, ".numpy()", ".cpu().numpy()"),
        "a distribution is moved by assignment": (
            PRIOR,
            "prior.log_prob",
            "prior.loc = prior.loc.to(device)\nprior.log_prob",
        ),
    }
)
def test_what_a_library_moves_behind_the_programs_back(case):
    assert_fault_and_near_miss(*case)


def test_a_graph_that_is_moved_in_place_is_no_discarded_move():
    text = GRAPH.replace(".to(device)", "\ngraph.to(device)").replace(".numpy()", ".cpu()")
    assert not findings(program(text))
