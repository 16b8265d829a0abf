"""The paths of our two webhook configurations."""

NAME = "gpuwarden"  # Of both configurations, and of the Service, Deployment and account.

_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
MUTATING = f"{_ADMISSION}/mutatingwebhookconfigurations"
VALIDATING = f"{_ADMISSION}/validatingwebhookconfigurations"
REGISTRATIONS = (MUTATING, VALIDATING)
