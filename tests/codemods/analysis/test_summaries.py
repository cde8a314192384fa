"""What a call gives: through the callee's summary, or through its body with these arguments."""

from tests.codemods.analysis.revealing import assert_reveals
from tests.support import cases


@cases(
    {
        "a result in terms of the inputs": """
            def second(a: torch.Tensor, b: torch.Tensor):
                return b * 2
            def like(x):
                return torch.zeros(3, device=x.device)
            def caller(p: torch.Tensor, q: torch.Tensor):
                reveal(second(p, q))  # device of q
                reveal(second(b=p, a=q))  # device of p
                reveal(like(second(q, p)))  # device of p
        """,
        "a tuple of results": """
            def swap(a, b):
                return b, a
            def caller(p: torch.Tensor, q: torch.Tensor):
                first, second = swap(p, q)
                reveal(first)  # device of q
                reveal(second)  # device of p
        """,
        "a result that ignores its input": """
            def to_host(x):
                return x.cpu()
            def caller(p: torch.Tensor):
                reveal(to_host(p))  # cpu
        """,
        "a store on self": """
            class Memory:
                def keep(self, x):
                    self.last = x
            def caller(p: torch.Tensor, q: torch.Tensor):
                memory = Memory()
                memory.keep(p)
                reveal(memory.last)  # device of p
                memory.keep(q)
                reveal(memory.last)  # device of q
        """,
        "a store on a parameter": """
            def fill(state, x):
                state.last = x
            def caller(state, p: torch.Tensor):
                fill(state, p)
                reveal(state.last)  # device of p
        """,
        "what a module's user moves": """
            class Net(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.layer = nn.Linear(3, 3)
                    self.register_buffer("mean", torch.ones(3))
                    self.plain = torch.ones(3)
                def report(self):
                    reveal(self.layer.weight)  # device of self
                    reveal(self.mean)  # device of self
                    reveal(self.plain)  # cpu
        """,
        "recursion": """
            def halve(x, again):
                return halve(x / 2, False) if again else x
            reveal(halve(torch.ones(3), True))  # cpu
            reveal(halve(torch.ones(3).cuda(1), True))  # cuda:1
        """,
        "recursion without an end in sight is unknown": """
            def ping(x):
                return pong(x)
            def pong(x):
                return ping(x)
            reveal(ping(torch.ones(3)))  # unknown
        """,
    }
)
def test_a_summary(case):
    assert_reveals(case)


def test_submodules_from_another_file_follow_their_owner():
    blocks = """
        class Inner(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.ones(3))
                self.plain = torch.ones(3)
        class Middle(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = Inner()
    """
    main = """
        from blocks import Middle
        class Outer(nn.Module):
            def __init__(self):
                super().__init__()
                self.middle = Middle()
            def report(self):
                reveal(self.middle.inner.weight)  # device of self
                reveal(self.middle.inner.plain)  # cpu
        reveal(Outer().middle.inner.weight)  # cpu
        reveal(Outer().cuda(1).middle.inner.weight)  # cuda:1
        reveal(Outer().cuda(1).middle.inner.plain)  # cpu
    """
    assert_reveals(main, blocks=blocks)


@cases(
    {
        "a flag": """
            from helpers import place
            reveal(place(torch.ones(3), True))  # cuda:1
            reveal(place(torch.ones(3), False))  # cpu
            reveal(place(torch.ones(3)))  # cpu
        """,
        "a device, or None": """
            from helpers import make
            reveal(make("cuda:1"))  # cuda:1
            reveal(make(device))  # cuda:0 else cpu
            reveal(make())  # cpu
        """,
        "a key": """
            from helpers import pick
            reveal(pick("host"))  # cpu
            reveal(pick("gpu"))  # cuda:1
        """,
        "a function": """
            from helpers import apply
            reveal(apply(lambda x: x.cuda(1), torch.ones(3)))  # cuda:1
            reveal(apply(lambda x: x, torch.ones(3)))  # cpu
        """,
    }
)
def test_constants_specialise_a_callee(case):
    helpers = """
        def place(x, far=False):
            if far:
                return x.cuda(1)
            return x
        def make(device=None):
            return torch.ones(3, device=device)
        def pick(key):
            return {"host": torch.ones(3), "gpu": torch.ones(3).cuda(1)}[key]
        def apply(step, x):
            return step(x)
    """
    assert_reveals(case, helpers=helpers)
