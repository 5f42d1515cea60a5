"""HTML files, in which users' text stays text."""

import base64
import functools
from typing import Any

import jinja2
from etils import epath

from raunet_jax.io.staging import local_output


def write_page(path: epath.PathLike, package: str, /, **values: Any) -> None:
    """Fills in the `templates/page.html` of `package`."""
    page = templates(package).get_template("page.html").render(values)
    with local_output(path) as draft:
        # File names may not be UTF-8.
        draft.write_text(page, "utf-8", errors="backslashreplace", newline="\n")


def as_base64(data: bytes) -> str:
    """Templates have this as the filter `base64`."""
    return base64.b64encode(data).decode()


@functools.cache
def templates(package: str) -> jinja2.Environment:
    """The files in the `templates` folder of `package`. They escape what they are given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = as_base64
    return environment
