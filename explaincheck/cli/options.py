"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Workspace = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Default: this folder if it is a workspace, else ./explaincheck-workspace.",
    ),
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a setting, as in test.threshold=0.05."),
]
Text = Annotated[
    list[str] | None, Option(metavar="COL", help="The column of texts. Twice for pairs.")
]
Labels = Annotated[
    list[str] | None, Option("--label", metavar="COL", help="A label column. Repeatable.")
]
Group = Annotated[
    str | None, Option(metavar="COL", help="Rows equal in this column stay in one split.")
]
Task = Annotated[
    str | None, Option(metavar="classes|rating", help="How to read labels that are numbers.")
]
Remote = Annotated[
    str | None, Option(metavar="URL", help="The DVC remote. Default: where the run was pushed.")
]
Model = Annotated[
    str, Option(help="A testbed's folder, an MLflow URI, file.py:function or example:NAME.")
]
Explainers = Annotated[
    list[str] | None,
    Option("--explainer", metavar="NAME", help="A name, all, or file.py:function. Repeatable."),
]
Removal = Annotated[
    Literal["delete", "occlude"] | None,
    Option(help="Default: as a testbed was trained; otherwise delete."),
]
