import pytest

from graph import Graph


@pytest.fixture
def graph(tmp_path):
    nodes = Graph(tmp_path)
    yield nodes
    nodes.close()
