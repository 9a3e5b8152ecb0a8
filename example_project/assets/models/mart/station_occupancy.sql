{{ define "profile.yaml" }}
description: Bikes and free docks at each station, for the van that moves bikes from full stations to empty ones.
materialization: view
tests:
  - name: mart.bikes_fit_the_docks
{{ end }}

select
    stations.station_id,
    stations.station_name,
    count(bikes.bike_id) as bikes,
    stations.docks - count(bikes.bike_id) as free_docks
from {{ Ref("dds.dim_stations") }} as stations
left join {{ Ref("dds.bike_status") }} as bikes on bikes.station_id = stations.station_id
where stations.valid_to is null
group by stations.station_id, stations.station_name, stations.docks
