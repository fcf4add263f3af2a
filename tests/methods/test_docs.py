import pkgutil
import re

from tests.support import REPOSITORY_ROOT


def test_the_dissertation_page_names_existing_code():
    page = (REPOSITORY_ROOT / "docs/dissertation.md").read_text("utf-8")
    table = page.partition("| In the text |")[2].partition("\n\n")[0]
    names = re.findall(r"`([\w.]+)`", table)
    assert names
    assert all(pkgutil.resolve_name(f"ciod.{name}") for name in names)
