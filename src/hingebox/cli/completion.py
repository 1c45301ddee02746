"""``hingebox completion``."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and files.

    \b
    In ~/.bashrc:  eval "$(hingebox completion bash)"
    In ~/.zshrc:   eval "$(hingebox completion zsh)"
    In fish:       hingebox completion fish > ~/.config/fish/completions/hingebox.fish
    """
    writer = get_completion_class(shell)
    assert writer
    click.echo(writer(context.find_root().command, {}, "hingebox", "_HINGEBOX_COMPLETE").source())
