"""What every page shares: escaping, the style, and a policy that lets nothing load or run but our own script."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from patchjudge.records.errors import InputError
from patchjudge.records.text import Table, inert
from patchjudge.report import words
from patchjudge.report.charts import Plot

_TEMPLATES = Path(__file__).parent / "templates"


def write_sheet(
    path: Path, title: str, paragraphs: Sequence[str], charts: Sequence[Plot], tables: Sequence[Table]
) -> None:
    """A page of charts and tables in the report's style."""
    render("sheet.html", path, title=title, paragraphs=paragraphs, charts=charts, tables=tables)


def render(template: str, path: Path, scripts: Sequence[str] = (), **context: object) -> None:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: inert(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(words=words, inert=inert)
    script = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("theme.js", *scripts))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).generate(context, script=script, script_hash=script_hash)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(page)
    except OSError as error:
        raise InputError(f"cannot write the page to {path}: {error.strerror}; choose another file") from None
