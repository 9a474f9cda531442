"""The manual's pages as Markdown reads them: their headings, links and commands."""

import re
import shlex
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

from tests.commands import EXAMPLES

ROOT = EXAMPLES.parent
CALL = re.compile(r"(?:^|\$ |[|;&] )(?:\S*/)?subsched (.*)")


@dataclass
class Command:
    section: str
    line: str
    arguments: list[str]
    piped: bool
    shown: list[str] = field(default_factory=list)  # the lines under one that has the prompt `$`


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.name
        self.anchors, self.links, self.blocks, self.commands, self.mentions = set(), [], [], [], []
        section, in_heading = "", False
        for token in MarkdownIt().enable("table").parse(path.read_text()):
            if in_heading:
                section = "".join(child.content for child in token.children)
                self.anchors.add(re.sub(r"[^\w -]", "", section.lower()).replace(" ", "-"))
            in_heading = token.type == "heading_open"
            if token.type in ("fence", "code_block"):
                self.blocks.append(token.content)
                self.commands += commands_in(token.content, section)
            for child in token.children or ():
                if child.type in ("link_open", "image"):
                    self.links.append(child.attrs.get("href") or child.attrs["src"])
                elif child.type == "code_inline" and child.content.startswith("subsched "):
                    self.mentions.append(shlex.split(child.content)[1:])


def commands_in(block, section):
    commands, shown = [], []
    for line in block.splitlines():
        if call := CALL.search(line):
            arguments = shlex.split(call[1].removesuffix("&"), comments=True)
            commands.append(Command(section, line, arguments, piped=call[0].startswith("|")))
            shown = commands[-1].shown if line.startswith("$ ") else []
        elif line.strip() not in ("", "..."):
            shown.append(line)
    return commands


PAGES = {path: Page(path) for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
