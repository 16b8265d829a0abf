"""Run in KubeSpawner's own environment: `spawn_notebooks.py NAMESPACE USER/SERVER...`.

Starts each server in turn, and prints as JSON its pod's name or the error that the hub would get.
"""

import asyncio
import json
import sys
from types import SimpleNamespace

from kubernetes_asyncio.client import ApiException
from kubespawner import KubeSpawner


async def spawn(namespace, user, server):
    spawner = KubeSpawner(
        _mock=True,  # Only the hub is a stand-in.
        user=SimpleNamespace(name=user, id=user, url=f"/user/{user}/"),
        orm_spawner=SimpleNamespace(name=server, server=None),
        namespace=namespace,
        image="example.com/notebook:1",
        extra_resource_limits={"nvidia.com/gpu": "1"},
        start_timeout=60,
    )
    try:
        await spawner.start()
    except ApiException as error:
        return {"error": str(error)}
    return {"pod": spawner.pod_name}


async def main(namespace, *servers):
    print(json.dumps([await spawn(namespace, *each.split("/")) for each in servers]))


asyncio.run(main(*sys.argv[1:]))
