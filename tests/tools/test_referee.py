import contextlib
from pathlib import Path
from types import SimpleNamespace

import pytest
import referee


@pytest.mark.parametrize("seconds", [{"micrort": 1, "mnn": 2}, {"micrort": 2, "mnn": 1}], ids=["won", "lost"])
def test_a_race_gets_the_same_turns_whether_won_or_lost(monkeypatch, seconds):
    turns = []

    def contestant(runtime):
        def ask(request):
            if request == "latency":
                turns.append(runtime)
            return seconds[runtime]

        return contextlib.nullcontext(SimpleNamespace(ask=ask, check=lambda workload: None))

    monkeypatch.setattr(referee, "Contestant", contestant)
    monkeypatch.setattr(referee, "SETTLE_SECONDS", 0)
    workload = SimpleNamespace(model=Path("model.onnx"), feeds={}, expected={}, free_dimensions={})
    race = referee.Race(workload, 1, dict.fromkeys(seconds, workload.model), {})
    race.measure_warm(rounds=3)
    assert turns == ["micrort", "mnn", "mnn", "micrort", "micrort", "mnn"]
    assert race.row.seconds == seconds
