"""Calling the server as the API server does."""

import json
import uuid


def review(manifest, operation="CREATE", **fields):
    request = {"uid": str(uuid.uuid4()), "kind": {"kind": "Pod"}, "namespace": "lab"}
    request |= {
        "operation": operation,
        "oldObject" if operation == "DELETE" else "object": manifest,
    }
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "request": request | fields})


def post(connection, route, body):
    connection.request("POST", route, body)
    response = connection.getresponse()
    return response.status, response.read().decode()


def answer(connection, route, body):
    status, text = post(connection, route, body)
    assert status == 200, text
    return json.loads(text)["response"]
