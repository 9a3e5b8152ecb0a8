{{ define "profile.yaml" }}
description: |
  One row for each trip, with its fare. A run appends the trips that ended since the last one.

  - Casual riders pay 1.00 to unlock; members do not.
  - Each started minute costs what `staging.prices` says for that kind of bike.
  - A bike docked again within a minute is a false start, not a trip.
materialization: incremental
is_data_framed: true
primary_key_fields: [trip_id]
indexes:
  - name: bike
    fields: [bike_id]
tests:
  - name: dds.one_trip_at_a_time
    blocking: true
columns:
  - name: start_station_id
    description: Where the bike was taken.
    tests: [not_null, {references: dds.dim_stations.station_id}]
  - name: end_station_id
    description: Where the bike was returned.
    tests: [not_null, {references: dds.dim_stations.station_id}]
  - name: fare
    description: What the rider paid.
    tests: [not_null]
{{ end }}

with rentals as (
    select *, date_diff('second', started_at, ended_at) as seconds
    from {{ Ref("staging.trips") }}
    {% if IsIncremental() %}
    -- Docks report a rental when it ends, so one that started earlier can still be new.
    where ended_at > (select max(ended_at) from {{ this() }})
    {% endif %}
),

trips as (
    select *, cast(ceil(seconds / 60) as integer) as minutes
    from rentals
    where seconds >= 60
)

select
    trips.trip_id,
    trips.bike_id,
    trips.start_station_id,
    trips.end_station_id,
    trips.started_at,
    trips.ended_at,
    trips.plan,
    trips.minutes,
    cast(
        case trips.plan when 'casual' then 1.00 else 0 end
        + trips.minutes * prices.per_minute
        as decimal(8, 2)
    ) as fare
from trips
left join {{ Ref("staging.bikes") }} as bikes on bikes.bike_id = trips.bike_id
left join {{ Ref("staging.prices") }} as prices on prices.kind = bikes.kind
