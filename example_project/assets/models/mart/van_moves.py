"""Plans the van's moves. Each one depends on those before it, which is awkward in SQL."""

from collections import Counter

import pandas as pd

from teal_dagster import TaskContext

VAN_CAPACITY = 3


def execute(ctx: TaskContext, profile: object) -> pd.DataFrame:
    stations = ctx.input["mart.station_occupancy"].set_index("station_id").sort_index()
    bikes = Counter(stations["bikes"].to_dict())
    share = fair_share(bikes.total(), docks=(stations["bikes"] + stations["free_docks"]).to_dict())
    spare, lacking = bikes - share, share - bikes

    moves = []
    while spare:
        [(source, offered)], [(target, wanted)] = spare.most_common(1), lacking.most_common(1)
        load = min(offered, wanted, VAN_CAPACITY)
        moves.append((len(moves) + 1, source, target, load))
        spare -= Counter({source: load})
        lacking -= Counter({target: load})

    ctx.log.info("The van makes %d moves.", len(moves))
    # With a dtype, the columns are integers even on a night with no moves.
    return pd.DataFrame(moves, columns=["move", "from_station_id", "to_station_id", "bikes"], dtype="int32")


def fair_share(bikes: int, docks: dict[int, int]) -> Counter[int]:
    """Deal whole bikes in proportion to docks, each to the station that is furthest behind."""
    share = Counter[int]()
    for _ in range(bikes):
        share[max(docks, key=lambda station: docks[station] / (share[station] + 0.5))] += 1
    return share
