"""Short ways to write a pod's `affinity`."""

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def on_nodes(*terms):
    """A term is a list of expressions, or is written out."""
    written = [{"matchExpressions": term} if isinstance(term, list) else term for term in terms]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": written}}}


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def apart(*terms):
    """Each term is given by how it differs from one about the pods with `app: web` on a node."""
    usual = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
    return {"podAntiAffinity": {REQUIRED: [usual | term for term in terms]}}


APART_ON_NODES = apart({})
