{{ define "profile.yaml" }}
description: Where each bike was **last docked**, and how much it has been ridden. Bikes with no trip are left out.
primary_key_fields: [bike_id]
{{ end }}

select
    bike_id,
    arg_max(end_station_id, ended_at) as station_id,
    max(ended_at) as docked_at,
    count(*) as trips,
    cast(sum(minutes) as integer) as minutes_ridden
from {{ Ref("dds.fact_trips") }}
group by bike_id
