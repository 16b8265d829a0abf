"""PersistentVolumeClaims and PersistentVolumes, as far as they tie a pod to some nodes."""

from webhook.kube.affinity import NodeSelector, NodeSelectorTerm
from webhook.kube.meta import Metadata, View


class VolumeClaimSpec(View, frozen=True):
    volume_name: str = ""


class PersistentVolumeClaim(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: VolumeClaimSpec = VolumeClaimSpec()


class VolumeAffinity(View, frozen=True):
    required: NodeSelector = NodeSelector()


class VolumeSpec(View, frozen=True):
    node_affinity: VolumeAffinity = VolumeAffinity()


class PersistentVolume(View, frozen=True):
    metadata: Metadata = Metadata()
    spec: VolumeSpec = VolumeSpec()

    @property
    def terms(self) -> tuple[NodeSelectorTerm, ...]:
        return self.spec.node_affinity.required.node_selector_terms
