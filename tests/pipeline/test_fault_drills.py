from benchmarks.faults import run_drills


def test_a_run_survives_a_killed_worker_and_a_killed_driver():
    """The short form of `python -m benchmarks.faults`, which asserts on every run's bytes."""
    outcomes = run_drills(["driver", "worker"], kills=2, seed=0)
    assert [outcome for _, outcome in outcomes] == ["the same command finished", "finished"]
