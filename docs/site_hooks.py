"""MkDocs hooks for the site's generated parts, which follow the README and the code."""

import re
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
PUBLIC_MODULES = ["separatrix", "separatrix.plot"]
OUTSIDE_LINK = re.compile(r"\]\(\.\./([^)#]+)\)")


def public_names():
    """Each public name, and where it is defined."""
    modules = map(import_module, PUBLIC_MODULES)
    found = {name: getattr(module, name) for module in modules for name in module.__all__}
    return {name: f"{found[name].__module__}.{name}" for name in sorted(found)}


def on_config(config):
    """The pages come in the order of the README's table, and any others after them."""
    readme = (ROOT / "README.md").read_text("utf-8")
    table = "".join(re.findall(r"^\|.*?\|", readme, re.MULTILINE))
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", table)
    pages = dict.fromkeys(listed + sorted(page.name for page in ROOT.glob("docs/*.md")))
    reference = [{name: f"reference/{name}.md"} for name in public_names()]
    config.nav = [{"Home": "index.md"}, *pages, {"Reference": reference}]


def on_files(files, config):
    def add(name, text):
        files.append(File.generated(config, name, content=text))

    readme = (ROOT / "README.md").read_text("utf-8")
    add("index.md", readme.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.txt)"))
    add("LICENSE.txt", (ROOT / "LICENSE").read_text("utf-8"))
    for name, path in public_names().items():
        add(f"reference/{name}.md", f"::: {path}")
    for path in linked_files():
        text = (ROOT / path).read_text("utf-8")
        if not path.endswith(".md"):
            text = f"# {path}\n\n```{Path(path).suffix[1:]}\n{text}```"
        add(page_of(path), text)
    return files


def on_page_markdown(markdown, page, **_):
    markdown = OUTSIDE_LINK.sub(lambda link: f"]({page_of(link[1])})", markdown)
    if page.file.src_uri == "api.md":
        for name in public_names():
            markdown = re.sub(
                rf"(?<!\[)`{name}(\([^`]*)?`", rf"[\g<0>](reference/{name}.md)", markdown
            )
    return markdown


def linked_files():
    """Those outside docs/ that a page links to, such as the examples."""
    texts = (page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    return {path for text in texts for path in OUTSIDE_LINK.findall(text)}


def page_of(path):
    return f"files/{Path(path).with_suffix('.md').as_posix()}"
