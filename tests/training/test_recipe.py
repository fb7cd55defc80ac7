import pytest

from app import resources
from app.errors import InvalidRecipeError
from app.training.recipe import read_recipe

RECIPE = (resources.MODELS_DIRECTORY / "default.toml").read_text()


def test_byte_order_mark_and_crlf_are_accepted(tmp_path):
    (path := tmp_path / "mine.toml").write_text(RECIPE, "utf-8-sig", newline="\r\n")
    assert read_recipe(str(path)) == read_recipe("default")


@pytest.mark.parametrize("name", ["gmm", "fine-tune"])
def test_bundled_variants_have_the_default_front_end(name):
    recipe, default = read_recipe(name), read_recipe("default")
    assert (recipe.window, recipe.streams) == (default.window, default.streams)
    assert (recipe.encoder is None) == (name == "gmm")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("relevance", "relevence", "relevence"),
        ('"compensated"', '"mle"', "'map', 'em'"),
        ("seed = 0", "augment = false", "needs augment = true"),
        ("pitch", "pich", "pich"),
        ('"pooled"', '"best"', "frame_max"),
        ('"pooled"', '"pooled."', "not 'pooled.'"),
        ("cepstra = 10", "cepstra = 40", "mel bands"),
        ("deltas = 10\n", "", "streams.1: .*must not decrease[^;]*$"),
        ("weight = 2", "weight = inf", "weight"),
        ('method = "compensated"', "", "method is missing"),
        ("seed = 0", "seed 0", "line 2"),
        ('"calibrated"', '"mean"', 'an encoder needs rule = "calibrated"'),
        ("[encoder]", "[encoder]\nbatch_size = 10", "encoder.batch_size"),
        ("[encoder]", "[encoder]\narchitecture.channels = [8]", "one value each for every stage"),
        ("[encoder]", '[encoder]\ninitial_model = "default"\narchitecture.width = 8', "give only one"),
        ("\nsteps = ", "\nsteps = 0 # ", "steps = 0 keeps the encoder of initial_model"),
    ],
)
def test_invalid_recipe_error_names_the_cause(tmp_path, old, new, cause):
    (path := tmp_path / "mine.toml").write_text(RECIPE.replace(old, new))
    with pytest.raises(InvalidRecipeError, match=cause):
        read_recipe(str(path))
