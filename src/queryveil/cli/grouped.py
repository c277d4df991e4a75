"""Plain help with options in named groups, which Typer offers only in its boxed help."""

from typing import Any

from typer.core import TyperCommand


class GroupedCommand(TyperCommand):
    """An option's group is its `rich_help_panel`. Groups come in the order of their first members."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
                groups.setdefault(getattr(parameter, "rich_help_panel", None) or plain, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)
