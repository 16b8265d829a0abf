"""Will the audit records outlive a restart?"""

from collections.abc import Iterator

from webhook.live.doctor.context import DoctorContext
from webhook.live.doctor.findings import DoctorFinding, ok, warning


def storage(context: DoctorContext) -> Iterator[DoctorFinding]:
    if context.deployment is None:
        return
    volumes = context.deployment["spec"]["template"]["spec"].get("volumes", ())
    volume = next((each for each in volumes if each["name"] == "audit"), None)
    if volume and not {"emptyDir", "ephemeral"} & volume.keys():
        yield ok("audit records are on a volume that outlives the replicas")
    else:
        yield warning(
            "audit records are deleted with a replica's pod, as in any upgrade or node drain",
            "Set the chart's audit.persistence.enabled=true, unless a log store collects the "
            "replicas' stdout.",
        )
