"""`python -m webhook` is the `gpuwarden` command."""

from webhook.cli.main import main

main()
