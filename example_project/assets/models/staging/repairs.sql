select bike_id, reported_on, fault
from {{ Source("workshop.repairs") }}
