import pytest

from frontend._backends.triton.replays import PlanReplayer


class Replayers(set):
    def have_a_graph(self):
        return any(replayer._graph for replayer in self)

    def forget_graphs(self):
        for replayer in self:
            replayer._graph, replayer._captures = None, 0


@pytest.fixture
def replayers(monkeypatch):
    """Those that the test has called."""
    seen, call = Replayers(), PlanReplayer.graph_for
    monkeypatch.setattr(PlanReplayer, "graph_for", lambda self, *args: seen.add(self) or call(self, *args))
    return seen
