"""Start a Ray cluster of two nodes on loopback, print its address, and stop when input ends.

Each line of input kills the second node outright, and starts another in its place.
"""

import sys
from unittest.mock import patch

from ray._private import ray_constants
from ray._private.node import Node
from ray.cluster_utils import Cluster

NODE = dict(
    node_ip_address="127.0.0.1",
    num_cpus=1,
    object_store_memory=80 * 2**20,
    resources={"TPU": 0},  # Left to count them, Ray may ask a cloud's metadata server.
    include_log_monitor=False,
)

if __name__ == "__main__":
    assert not ray_constants.ENABLE_RAY_CLUSTER, "conftest.py sets what keeps Ray on loopback"
    cluster = Cluster()
    try:
        # Even with the dashboard and usage statistics off, this server would ask the clouds'
        # metadata addresses where it is, and tell Ray's makers that the statistics are off.
        with patch.object(Node, "start_api_server"):
            cluster.add_node(**NODE, include_dashboard=False, no_monitor=True)
        second = cluster.add_node(**NODE)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
            second = cluster.add_node(**NODE)
            print("replaced", flush=True)
    finally:
        cluster.shutdown()
