{{ define "profile.yaml" }}
description: No station holds more bikes than it has docks.
{{ end }}

select station_name, bikes, free_docks
from {{ Ref("mart.station_occupancy") }}
where free_docks < 0
