{{ define "profile.yaml" }}
description: Where each bike was **last docked**, and how much it has been ridden. Bikes with no trip are left out.
materialization: incremental
strategy: merge
primary_key_fields: [bike_id]
{{ end }}

select
    bike_id,
    arg_max(end_station_id, ended_at) as station_id,
    max(ended_at) as docked_at,
    count(*) as trips,
    cast(sum(minutes) as integer) as minutes_ridden
from {{ Ref("dds.fact_trips") }}
{% if IsIncremental() %}
-- Only the bikes that were ridden since the last run.
where bike_id in (
    select bike_id from {{ Ref("dds.fact_trips") }} where ended_at > (select max(docked_at) from {{ this() }})
)
{% endif %}
group by bike_id
