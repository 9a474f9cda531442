"""Which newcomers the kernel can settle in a run, and their rows in its table of jobs."""

from struct import pack

import numpy as np
from msgspec import Struct

from subsched.engine.entry import Entry
from subsched.engine.state import State
from subsched.fleet.compiled import Ints
from subsched.model.limits import MAX_NAME_CHARACTERS
from subsched.placement.newcomer import CLUSTERS, JOB_LENGTH, METHOD, REPLICATION
from subsched.placement.slate import Roster

# The most that the parts of a decision can take. A name's character is at most 4 bytes, and a uid's 6.
NAME_BYTES = 4 * MAX_NAME_CHARACTERS + 4
COUNT_BYTES, RESOURCE_BYTES, FEED_BYTES = 10, 2 * NAME_BYTES + 64, 4 * NAME_BYTES
FRAME_BYTES = 2 * FEED_BYTES + 4 * NAME_BYTES + 2048


class Jobs(Struct):
    rosters: list[Roster]  # they own tables that the jobs point to
    table: Ints
    preempts: list[bool]


def gather_jobs(state: State, upcoming: list[Entry]) -> Jobs:
    """For the first of these entries, as far as they are newcomers that the kernel can settle."""
    profiles, capped = state.planner.profiles, state.fleet.quotas.by_namespace
    rosters, preempts = [], []
    jobs: list[int] = []
    spare_bytes, cell_bytes = _spare_bytes(state), state.fleet.clusters.longest_name_bytes + COUNT_BYTES
    all_clusters_fit = len(state.fleet.clusters.names) * cell_bytes <= spare_bytes
    for entry in upcoming:
        terms, wants, spec = entry.terms, entry.wants, entry.spec
        if entry.revision or entry.shares or entry.uncounted or len(wants) != 1 or entry.namespace in capped:
            break
        profile, want = profiles[terms.scheduler_name], wants[0]
        roster, demand = profile.slates.rosters[terms], want.demand
        if spec is None or profile.extensions or not roster.simple or demand.only_on_nodes:
            break
        if not all_clusters_fit or len(spec.feeds) > 1:
            cells = roster.job[CLUSTERS] if roster.job[METHOD] == REPLICATION else want.replicas
            if min(cells, roster.job[CLUSTERS]) * cell_bytes + (len(spec.feeds) - 1) * FEED_BYTES > spare_bytes:
                break  # its decision may be too large, and then the later ones must see its room as free
        rosters.append(roster)
        preempts.append(spec.preempts)
        jobs += roster.job
        jobs += (demand.scoring.get(profile.fit) or profile.fit.scoring(demand))[1]
        jobs += want.replicas, entry.seed, entry.number, entry.priority
    table = np.ndarray((len(rosters), JOB_LENGTH), np.int64, bytearray(pack(f"{len(jobs)}q", *jobs)))
    return Jobs(rosters, table, preempts)


def _spare_bytes(state: State) -> int:
    """What a decision can spend on clusters and further feeds, whatever else it says."""
    resources = len(state.fleet.demands.resource_ids)
    return state.publisher.max_placement_bytes - FRAME_BYTES - resources * RESOURCE_BYTES
