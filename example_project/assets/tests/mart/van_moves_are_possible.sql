{{ define "profile.yaml" }}
description: The van takes no more bikes than a station has, and brings no more than it has free docks.
{{ end }}

select
    station_name,
    bikes,
    free_docks,
    (select sum(moves.bikes) from {{ Ref("mart.van_moves") }} as moves where from_station_id = station_id) as taken,
    (select sum(moves.bikes) from {{ Ref("mart.van_moves") }} as moves where to_station_id = station_id) as brought
from {{ Ref("mart.station_occupancy") }}
where taken > bikes or brought > free_docks
