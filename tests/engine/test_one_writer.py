"""Only `commit` assigns to a subscription, or books it in the ledger."""

import ast
from pathlib import Path

import subsched
from subsched.engine.subscription import Subscription


def writes(node):
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return node.attr in Subscription.__struct_fields__ and ast.unparse(node.value) in ("subscription", "victim")
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith("ledger.book")


def test_commit_is_the_only_writer():
    sources = Path(subsched.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if any(map(writes, ast.walk(ast.parse(path.read_text()))))] == ["commit.py"]
