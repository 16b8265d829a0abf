"""Where the shipped policies and examples are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them at its top.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

POLICIES = _ROOT / "policies"
EXAMPLES = _ROOT / "examples"
INSTALL = _ROOT / "deploy" / "kustomize" / "gpuwarden.yaml"
