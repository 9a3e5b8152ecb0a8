{{ define "profile.yaml" }}
description: Every trip starts and ends at a station that we know.
{{ end }}

select trip_id, start_station_id, end_station_id
from {{ Ref("dds.fact_trips") }}
where start_station_id not in (select station_id from {{ Ref("dds.dim_stations") }})
    or end_station_id not in (select station_id from {{ Ref("dds.dim_stations") }})
