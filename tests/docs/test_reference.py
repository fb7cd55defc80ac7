"""The generated reference matches the code."""

import pytest

from docs.generate_reference import BLOCK_PATTERN, DOCS_DIRECTORY, RENDERERS


@pytest.mark.parametrize("name", RENDERERS)
def test_generated_block_is_current(name):
    blocks = [
        block[0].removeprefix(block[1]).removesuffix(block[3])
        for page in DOCS_DIRECTORY.glob("*.md")
        for block in BLOCK_PATTERN.finditer(page.read_text("utf-8"))
        if block[2] == name
    ]
    assert blocks == [RENDERERS[name]()], "Run `uv run python docs/generate_reference.py`."
