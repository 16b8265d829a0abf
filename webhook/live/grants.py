"""The queues' grants. The leader publishes only the quota that results from them."""

from http import HTTPStatus
from pathlib import Path

from webhook.cluster.api import Api, ApiError
from webhook.cluster.policies import collection
from webhook.policy.grants import QueueGrant
from webhook.policy.loading import load_folder
from webhook.policy.stored import StoredResource, policy_of, resource_states


def read_grants(api: Api, folder: Path | None = None) -> tuple[QueueGrant, ...] | None:
    """Past, active and future ones. None if the user may not list Queues.

    It lists only Queues, since a viewer may not read the other policy documents.
    """
    if folder:
        return load_folder(folder).queues.grants
    try:
        stored = [StoredResource.of(each) for each in api.list(collection("Queue"))]
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN:
            return None
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return ()
    return policy_of(resource_states(stored, {})).queues.grants
