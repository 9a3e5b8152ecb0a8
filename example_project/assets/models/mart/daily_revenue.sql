{{ define "profile.yaml" }}
description: Trips, minutes and revenue by day and by the district where the trip **started**.
primary_key_fields: [trip_date, district]
{{ end }}

-- Each station's latest version, so that a station that has closed keeps its revenue.
with latest as (
    select station_id, arg_max(district, valid_from) as district
    from {{ Ref("dds.dim_stations") }}
    group by station_id
)
select
    cast(trips.started_at as date) as trip_date,
    stations.district,
    count(*) as trips,
    cast(sum(trips.minutes) as integer) as minutes,
    cast(sum(trips.fare) as decimal(12, 2)) as revenue
from {{ Ref("dds.fact_trips") }} as trips
join latest as stations on stations.station_id = trips.start_station_id
group by trip_date, stations.district
