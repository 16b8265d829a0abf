"""`gpuwarden certs`"""

from pathlib import Path
from typing import Annotated

import typer

from webhook.cli.terminal import note
from webhook.errors import InputError


def command(
    directory: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where to write.")],
    host: Annotated[
        list[str],
        typer.Option(metavar="NAME", help="A name or address that callers use. Repeat for more."),
    ],
    more_hosts: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="NAME...")] = None,
) -> None:
    """Write certificates for a server that you run yourself.

    ca.crt, tls.crt and tls.key last a year. Run it again to renew: the new ca.crt also trusts the
    certificate that it replaces. An install in a cluster makes and renews its own.

    \b
    Example:
      gpuwarden certs --dir certs --host localhost --host 127.0.0.1
    """
    from datetime import UTC, datetime

    from webhook.install.certificates import Identity, renewed

    hosts = [name.strip() for names in [*host, *(more_hosts or [])] for name in names.split(",")]
    try:
        renewed(hosts, [Identity.read(directory)], datetime.now(UTC)).write(directory)
    except OSError as error:
        raise InputError(
            f"cannot write to {directory}: {error.strerror}. Choose another --dir."
        ) from error
    note(f"Wrote ca.crt, tls.crt and tls.key for {', '.join(hosts)} to {directory}.")
