from types import SimpleNamespace

from webhook.live.inventory import Inventory


def not_in(key, *values):
    return {"key": key, "operator": "NotIn", "values": values}


def covered(names, *terms_of_each_webhook):
    webhooks = [{"namespaceSelector": {"matchExpressions": each}} for each in terms_of_each_webhook]
    api = SimpleNamespace(
        get=lambda path: {"webhooks": webhooks},
        list=lambda path, into: [],
        resource_path=lambda *_, name: "",
    )
    return list(filter(Inventory(api, None).covers, names))


SYSTEM = not_in("kubernetes.io/metadata.name", "kube-system")


def test_a_value_of_another_label_is_not_taken_for_an_exempt_namespace():
    added_by_aks = not_in("kubernetes.azure.com/managedby", "aks")
    assert covered(["kube-system", "aks"], [SYSTEM, added_by_aks]) == ["aks"]


def test_a_namespace_that_only_some_webhooks_skip_is_scanned():
    more = not_in("kubernetes.io/metadata.name", "kube-system", "lab")
    assert covered(["kube-system", "lab"], [SYSTEM], [more]) == ["lab"]
