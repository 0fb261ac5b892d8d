import re

from benchgate.cli.usage import COMMANDS
from docs.generate import PARTS, regenerated
from tests.docs.pages import PAGES, ROOT, anchors, every_page, prose, read


def links(page):
    """Each local link's file and fragment."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, fragment = target.partition("#")
        yield (page.parent / path).resolve() if path else page, fragment


def test_the_generated_text_is_current():
    stale = [page.name for page in PAGES if regenerated(read(page)) != read(page)]
    assert not stale, "Run `python docs/generate.py`, and commit what it rewrites."


def test_each_generated_part_is_on_a_page():
    manual = "".join(map(read, PAGES))
    assert [name for name in PARTS if f"<!-- generated: {name} -->" not in manual] == []


@every_page
def test_local_links_resolve(page):
    broken = [
        f"{file.name}#{fragment}"
        for file, fragment in links(page)
        if not file.exists() or (fragment and fragment not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {readme} - {file for file, _ in links(readme)} == set()


def test_the_commands_that_the_prose_names_exist():
    named = {word for page in PAGES for word in re.findall(r"`benchgate ([a-z-]+)", prose(page))}
    assert "estop" in named
    assert named - {name.split()[0] for name in COMMANDS} - {"--help", "--version"} == set()
