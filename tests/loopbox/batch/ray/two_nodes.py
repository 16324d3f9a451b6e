"""A Ray cluster of two nodes on loopback, run as a program. It prints its address, and ends with its stdin.

A line on stdin kills the second node.
"""

import sys

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage reporting off, that process would ask the clouds' metadata addresses where it is.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None

NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "dashboard_agent_listen_port": 0, "resources": {"TPU": 0}}
cluster = Cluster()
try:
    cluster.add_node(**NODE, gcs_server_port=0, include_dashboard=False, no_monitor=True)
    second = cluster.add_node(**NODE)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
