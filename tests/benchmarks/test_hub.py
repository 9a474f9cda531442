from benchmarks import hub
from benchmarks.lab import Lab
from infra.kubernetes import KubernetesServer


def test_the_benchmark_runs_and_an_idle_hub_costs_no_patches(running, tmp_path):
    with running(KubernetesServer(tmp_path / "kubernetes")) as server:
        live, backlog, idle = hub.on_server(Lab(tmp_path, 0.01, rounds=1), server)
    assert (live.value > 0, backlog.value > 0, idle.value) == (True, True, 0)
