"""A real Ray of two nodes on loopback, one of which dies in the middle of a pack."""

import contextlib
import ipaddress
import signal
import time
from functools import partial
from pathlib import Path

import pytest

import framefeed as ff
from framefeed.integrations._ray_loopback import on_loopback_only
from framefeed.integrations.ray import RayExecutor
from tests.packing.helpers import barcodes, contents

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")  # which comes with Ray

PACKING = {"transcode": True, "short_side": 48, "shard_bytes": 1}  # a shard for each video
MEMORY = 100 << 20


def start_second_node():
    """Start it from this process, where the guards hold. `ray start` would not have them."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    head = ray.get_runtime_context().gcs_address
    assert head.startswith("127.0.0.1:")
    settings = RayParams(
        gcs_address=head,
        node_ip_address="127.0.0.1",
        num_cpus=2,
        num_gpus=0,
        resources={"second": 2, "TPU": 0},  # of a TPU, Ray would ask the cloud's metadata service
        object_store_memory=MEMORY,
        include_log_monitor=False,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
    )
    with on_loopback_only(ray):
        return Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=True)


def processes_of(node):
    started = [each.process.pid for kind in node.all_processes.values() for each in kind]
    parents = list(map(psutil.Process, started))
    return parents + [child for each in parents for child in each.children(recursive=True)]


def addresses_in_use():
    """Where this process and its descendants listen, and what they are connected to."""
    found = set()
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            for each in process.net_connections():
                found |= {ipaddress.ip_address(end.ip) for end in (each.laddr, each.raddr) if end}
    return {getattr(each, "ipv4_mapped", None) or each for each in found}


@pytest.fixture
def second_node(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    assert not ray.is_initialized()
    # Ray would take half a minute to declare the node dead.
    checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
    with RayExecutor(
        num_cpus=1, resources={"TPU": 0}, object_store_memory=MEMORY, _system_config=checks
    ):
        node = start_second_node()
        try:
            ray.get(ray.remote(resources={"second": 1})(lambda: 0).remote())  # it takes tasks now
            yield node
        finally:
            node.kill_all_processes(check_alive=False, wait=True)


@pytest.mark.slow
def test_a_pack_is_whole_although_a_node_dies(second_node, class_folder, tmp_path):
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    doomed, stuck, addresses = second_node.node_id, tmp_path / "stuck", set()

    def staging(function, task):
        """The second node stages the fifth video, and dies before it can say so."""
        result, node = function(task), ray.get_runtime_context().get_node_id()
        (tmp_path / f"{Path(task.source.name).stem}.{node}").touch()
        if node == doomed and task.source.name.endswith("4.mp4"):
            stuck.touch()
            time.sleep(600)
        return result

    def kill_the_node(stage, done, total):
        if stage == "Transcoding" and done >= 0.6 * total and not addresses:  # four of six videos
            deadline = time.monotonic() + 120
            while not stuck.exists():
                assert time.monotonic() < deadline
                time.sleep(0.02)
            assert list((tmp_path / "ray").glob("*.tar")), "a shard should be finished by now"
            addresses.update(addresses_in_use())
            for process in processes_of(second_node):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)

    class PreferringTheSecond(RayExecutor):
        def submit(self, function, *task):
            return super().submit(partial(staging, function) if task else function, *task)

    with PreferringTheSecond() as executor:
        preference = NodeAffinitySchedulingStrategy(doomed, soft=True)
        executor._task = executor._task.options(scheduling_strategy=preference)
        report = ff.pack(
            class_folder, tmp_path / "ray", executor=executor, progress=kill_the_node, **PACKING
        )
    ff.pack(class_folder, tmp_path / "local", workers=0, **PACKING)

    ran_on = {path.suffix[1:] for path in tmp_path.glob("4.*")}
    assert ran_on == {doomed, ray.get_runtime_context().get_node_id()}
    assert addresses and all(each.is_loopback for each in addresses), addresses
    assert (report.num_samples, list(report.left_out)) == (6, [])
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")
    packed = ff.open_dataset(tmp_path / "ray")
    assert list(map(barcodes, packed)) == [list(range(100 * n, 100 * n + 40)) for n in range(6)]
