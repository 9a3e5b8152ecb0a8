select
    bike_id,
    lower(kind) as kind,
    cast(in_service_since as date) as in_service_since
from read_csv('store/bikes.csv')
