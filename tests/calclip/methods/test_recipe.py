from typer.main import get_command

from calclip.methods.recipe import Recipe, RecipeOptions
from calclip.methods.registry import METHODS
from calclip_service.cli import app


def test_python_and_the_command_line_offer_every_option():
    assert RecipeOptions.__annotations__.keys() == Recipe.model_fields.keys()
    assert {option.name for option in get_command(app).commands["train"].params} >= Recipe.model_fields.keys()


def test_the_help_names_every_method():
    assert all(name in Recipe.model_fields["method"].description for name in METHODS)
