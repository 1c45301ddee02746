import re
from pathlib import Path


def test_the_guide_runs(tmp_path, monkeypatch):
    """Its examples assert their own accuracy."""
    guide = (Path(__file__).parents[2] / "docs/structural-svms.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(example, names)
    assert "Interval" in names
