"""An evaluation or a comparison as one HTML page that needs no other file."""

import re

import jinja2
from markupsafe import Markup, escape

from calclip.evaluation import charts, tables

MOST_PICTURES = 18  # of the surest mistakes, or of one kind of change
MOST_CONFUSIONS, PICTURES_OF_EACH = 6, 6

_LETTER = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT = re.compile(f"[{_LETTER}]+(?:[ _\u200c-]+[{_LETTER}]+)*")


def page(template: str, **subject: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("calclip.evaluation", "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.filters["isolated"] = _isolated
    pages.globals.update(
        charts=charts,
        tables=tables,
        most_pictures=MOST_PICTURES,
        most_confusions=MOST_CONFUSIONS,
        pictures_of_each=PICTURES_OF_EACH,
    )
    return pages.get_template(f"{template}.html.jinja").render(subject)


def _isolated(text: str) -> Markup:
    """A right-to-left word in a path or a sentence would otherwise swap places with the numbers after it."""
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", escape(text)))
