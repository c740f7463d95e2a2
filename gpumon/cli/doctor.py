"""`gpumon doctor`: which evidence is available here, and how to get the rest."""

import click

from gpumon.cli.status import NOTHING_WRONG
from gpumon.monitor.checkup import check_up
from gpumon.output import json
from gpumon.output.checkup import print_checkup
from gpumon.settings import Settings


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(as_json: bool) -> int:
    """Show what gpumon can see here, and how to get the rest.

    It takes nothing from any GPU, and exits with status 0 whatever it finds.
    """
    checkup = check_up(_check_screen)
    if as_json:
        click.echo(json.render(checkup))
    else:
        print_checkup(checkup)
    return NOTHING_WRONG


def _check_screen(settings: Settings) -> None:
    from gpumon.tui.keys import Keymap  # here, so that `gpumon --help` does not import Textual
    from gpumon.tui.themes import load_themes

    load_themes(settings.theme)
    Keymap(settings.keys)
