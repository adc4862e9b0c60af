"""Options that several commands share."""

from pathlib import Path

import click


def _remember(context: click.Context, _: click.Parameter, folder: Path | None) -> None:
    if folder is not None:
        context.meta["workspace"] = folder


# Taken before the command's name or after it.
workspace_option = click.option(
    "-w",
    "--workspace",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_remember,
    expose_value=False,
    help="The workspace. [default: here]",
)


def workspace_folder(default: str = ".") -> Path:
    return Path(click.get_current_context().meta.get("workspace", default))


def optional_workspace() -> Path | None:
    """The workspace that was named, else the one here if there is one."""
    from idtrail.workspace import SETTINGS_FILE

    is_named = "workspace" in click.get_current_context().meta
    return workspace_folder() if is_named or Path(SETTINGS_FILE).exists() else None


def refuse_same_file(*paths: Path | None) -> None:
    named = [path.resolve() for path in paths if path]
    if len(set(named)) < len(named):
        raise click.UsageError("Two of the tables would be written to one file. Give each its own.")


study_option = click.option("--study", metavar="NAME", help="Only this study of idtrail.toml.")
region_option = click.option("--region", metavar="NAME", help="Only this region of idtrail.toml.")
