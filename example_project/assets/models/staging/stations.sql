select
    cast(station_id as integer) as station_id,
    name as station_name,
    district,
    cast(docks as integer) as docks
from read_csv('store/stations.csv')
