import re
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.long
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shared = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(block, dict(shared) if page == "index.md" else shared)  # recipes stand alone
        pyplot.close("all")
