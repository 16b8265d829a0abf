"""Where the shipped policies and examples are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them at its top.
_HOME = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

POLICIES = _HOME / "policies"
EXAMPLES = _HOME / "examples"
INSTALL = _HOME / "deploy" / "kustomize" / "gpuwarden.yaml"
