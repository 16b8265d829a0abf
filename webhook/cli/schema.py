"""`gpuwarden schema`."""

from webhook.cli.options import Format, Output
from webhook.cli.terminal import print_json


def command(output: Output = Format.JSON) -> None:
    """Print the JSON Schema of policy and test files.

    \b
    Example:
      gpuwarden schema > policies/gpuwarden.schema
    """
    from webhook.offline.starter import folder_schema

    print_json(folder_schema())
