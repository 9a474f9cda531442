"""Which objects a person means: by name, or by a label selector as kubectl writes it."""

import re
from collections.abc import Iterable, Mapping

from subsched.model.errors import InvalidInput
from subsched.model.names import first_few, printable, qualified_name, quoted
from subsched.model.objects import Labels, Requirement, Selector

MAX_SELECTOR_CHARACTERS = 4096
OF_A_CLUSTER = ("ManagedCluster", "Cordon", "KnownCapacity", "Node")  # the kinds whose name begins with a cluster's
_WORD = r"[^\s,=!()<>]+"
_COMMA_BETWEEN_TERMS = re.compile(r",(?![^()]*\))")
_EXISTS = re.compile(rf"(!?)\s*({_WORD})")
_EQUALS = re.compile(rf"({_WORD})\s*(==|=|!=)\s*((?:{_WORD})?)")
_AMONG = re.compile(rf"({_WORD})\s+(in|notin)\s*\(\s*({_WORD}(?:\s*,\s*{_WORD})*)\s*\)")


class NothingMatches(InvalidInput):
    pass


def within(namespace: str | None, name: str) -> str:
    return f"{namespace}/{name}" if namespace and "/" not in name else name


def candidate_keys(name: str, namespace: str | None = None) -> list[str]:
    """The keys that a person may mean by `web`, `shop/web` or `Task/shop/web`, the likelier first."""
    from subsched.model.kinds import canonical_kind  # every command imports this module, and few need the readers

    kinds = ["Subscription", "Task"]
    if name.count("/") == 2:
        word, name = name.split("/", 1)
        if canonical_kind(word) not in kinds:
            raise InvalidInput(f"only a Subscription or a Task has decisions, and not a {canonical_kind(word)}")
        kinds = [canonical_kind(word)]
    return [f"{kind}/{qualified_name(within(namespace, name), 'NS/NAME')}" for kind in kinds]


def key_of(kind: str, name: str, namespace: str | None = None) -> str:
    """A name that leaves out its namespace is in the given one, or else in `default`."""
    from subsched.model.decode import delete_event

    key = delete_event(kind, name).key
    return delete_event(kind, f"{namespace}/{name}").key if namespace and key != f"{kind}/{name}" else key


def parse_selector(text: str) -> Selector:
    """An empty one is refused: an unset variable in a script must not drain the whole fleet."""
    if len(text) > MAX_SELECTOR_CHARACTERS:
        raise InvalidInput(f"selector: is over the limit of {MAX_SELECTOR_CHARACTERS} characters")
    return tuple(_requirement(term.strip()) for term in _COMMA_BETWEEN_TERMS.split(text))


def matching(labels_by_cluster: Mapping[str, Labels], selector: str) -> list[str]:
    rules = parse_selector(selector)
    found = sorted(name for name, labels in labels_by_cluster.items() if all(rule.admits(labels) for rule in rules))
    if not found:
        raise NothingMatches(f"no cluster matches {quoted(selector)}")
    return found


def named(labels_by_cluster: Mapping[str, Labels], name: str) -> str:
    """A bare name is in the default namespace, or else in the only one that has it."""
    if (qualified := qualified_name(name, "cluster")) in labels_by_cluster:
        return qualified
    found = sorted(known for known in labels_by_cluster if known.partition("/")[2] == name)
    if not found:
        raise NothingMatches(f"the fleet has no cluster {printable(name)}")
    if len(found) > 1:
        raise InvalidInput(f"{printable(name)} may be any of {first_few(found)}: give its namespace")
    return found[0]


def named_or_matching(labels_by_cluster: Mapping[str, Labels], texts: Iterable[str]) -> list[str]:
    """A text is a selector if it has an operator, and is no cluster's name."""
    found: set[str] = set()
    for text in texts:
        is_selector = text not in labels_by_cluster and any(sign in text for sign in "=!(")
        found.update(matching(labels_by_cluster, text) if is_selector else [named(labels_by_cluster, text)])
    return sorted(found)


def _requirement(term: str) -> Requirement:
    if found := _EXISTS.fullmatch(term):
        return Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    if found := _EQUALS.fullmatch(term):
        return Requirement(found[1], "NotIn" if found[2] == "!=" else "In", (found[3],))
    if found := _AMONG.fullmatch(term):
        return Requirement(found[1], "In" if found[2] == "in" else "NotIn", tuple(re.findall(_WORD, found[3])))
    raise InvalidInput(f"selector: {quoted(term)} is not like region=us, region!=us, region in (us,eu), gpu or !gpu")
