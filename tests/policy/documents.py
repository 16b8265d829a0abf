"""Documents as YAML text, a line each."""


def document(kind, name, spec="{}", version="gpuwarden.dev/v1"):
    return (
        f"--- {{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}\n"
    )


def queue(name, fields=""):
    return document("Queue", name, f"{{{fields}}}")


def gpu_queue(name, bounds, fields=""):
    return queue(name, f"resources: {{gpu: {{{bounds}}}}}, {fields}")


def kai_queue(name, fields=""):
    return document("Queue", name, f"{{{fields}}}", "scheduling.run.ai/v2")


def policy(*rules, name="p"):
    listed = ", ".join(f"{{name: r{index}, {rule}}}" for index, rule in enumerate(rules))
    return document("Policy", name, f"{{rules: [{listed}]}}")


def exception(rules="p/r0", expires="2099-01-01T00:00:00Z", fields="reason: why"):
    return document("PolicyException", "e", f'{{rules: [{rules}], expires: "{expires}", {fields}}}')


def settings(fields):
    return document("Settings", "default", f"{{{fields}}}")
