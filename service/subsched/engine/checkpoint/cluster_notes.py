"""A cluster's note: since when each of its states has lasted, and its foreign load."""

from msgspec.structs import astuple

from subsched.fleet.accounts import FOREIGN
from subsched.fleet.clusters import NEVER_DOWN, UP
from subsched.fleet.fleet import Fleet
from subsched.fleet.openings import Opening
from subsched.model.notes import ClusterNote, OpeningNote
from subsched.model.objects import Taint


def cluster_note(fleet: Fleet, row: int, digest: int) -> ClusterNote | None:
    """None if there is nothing to note."""
    clusters, cluster, ids = fleet.clusters, fleet.clusters.objects[row], fleet.requests.resource_ids
    note = ClusterNote(digest, bool(clusters.deleted[row]), silent_since=clusters.silent.get(row))
    note.overdrawn = bool(fleet.ledger.excess(row))
    note.shrunk_since, note.draining_since = fleet.limits.shrunk_since.get(row), clusters.draining.get(row)
    if clusters.down_since[row] < UP:
        note.down_since = float(clusters.down_since[row])
    elif NEVER_DOWN < clusters.up_since[row] + fleet.config.failover_seconds > fleet.now:
        note.up_since = float(clusters.up_since[row])
    note.openings = [
        OpeningNote(one.since, one.labels, one.taints, one.uncordoned, one.time)
        for one in fleet.openings.by_row.get(row, ())
    ]
    if cluster:
        timed = (taint for taint in cluster.taints if taint.effect == "NoExecute")
        note.tainted_since = [(t.key, t.effect, t.value, clusters.tainted_since[t][row]) for t in timed]
    if cluster and cluster.usage:
        foreign, levels = fleet.ledger.table[FOREIGN, :, row], fleet.limits.loads.levels
        note.foreign = {name: int(foreign[ids[name]]) for name, _ in cluster.usage}
        note.loads = {name: levels[row, ids[name]] for name, _ in cluster.usage if (row, ids[name]) in levels}
    return None if note == ClusterNote(digest) else note


def restore_load(fleet: Fleet, row: int, note: ClusterNote) -> bool:
    """The note is about the cluster's last report. Returns whether it says anything of the load."""
    ids = fleet.requests.resource_ids
    if note.foreign is None or not (note.foreign.keys() | note.loads.keys()) <= ids.keys():
        return False
    fleet.set_foreign(row, fleet.requests.vector(note.foreign.items()))
    for name, levels in note.loads.items():
        fleet.limits.loads.restore(row, ids[name], levels)
    return True


def backdate(fleet: Fleet, row: int, note: ClusterNote) -> None:
    """A replay starts each timer anew. The cluster's labels, taints and readiness are as when the note was written."""
    clusters = fleet.clusters
    if note.deleted and not clusters.present[row]:
        fleet.put_cluster(clusters.names[row], None)
    if note.down_since is not None and note.down_since < clusters.down_since[row] < UP:
        fleet.backdate_outage(row, note.down_since)
    if note.up_since is not None and clusters.down_since[row] == UP:
        clusters.up_since[row] = note.up_since
        fleet.reconsider(row)
    for key, effect, value, since in note.tainted_since:
        since_by_row = clusters.tainted_since.get(Taint(key, effect, value), {})
        if since < since_by_row.get(row, since):
            since_by_row[row] = since
            fleet.reconsider(row)
    if note.shrunk_since is not None and fleet.has_known_excess(row):
        fleet.limits.set_shrunk(row, note.shrunk_since)
    if note.draining_since is not None and row in clusters.draining:
        clusters.draining[row] = min(note.draining_since, clusters.draining[row])
    if note.openings and clusters.is_open(row):
        fleet.openings.put(row, [Opening(*astuple(one)) for one in note.openings])
