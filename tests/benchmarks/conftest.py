import pytest

from tests.benchmarks.corpus import Corpus


@pytest.fixture
def corpus(tmp_path, capsys):
    return Corpus(tmp_path, capsys)
