{{ define "profile.yaml" }}
description: No bike starts a trip before its previous one has ended.
{{ end }}

select bike_id, trip_id, started_at
from {{ Ref("dds.fact_trips") }}
qualify started_at < lag(ended_at) over (partition by bike_id order by started_at)
