import ast
import inspect
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/guides/integrations.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(
    "example", EXAMPLES, ids=["langchain retriever", "langchain store", "llamaindex retriever"]
)
async def test_the_example_finds_heartburn(example, profile_dir, vector_store, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("profile").symlink_to(profile_dir)
    code = compile(example, "docs/guides/integrations.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(running := eval(code, {"vector_store": vector_store})):
        await running
    assert capsys.readouterr().out.startswith("Heartburn.")
