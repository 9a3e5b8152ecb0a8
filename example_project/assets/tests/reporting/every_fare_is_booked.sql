{{ define "profile.yaml" }}
description: The ledger and the trips agree on every fare. This test reads from both databases.
connection: reporting
{{ end }}

select trip_id, trips.fare as charged, ledger.fare as booked
from {{ Ref("dds.fact_trips") }} as trips
full join {{ Ref("reporting.fare_ledger") }} as ledger using (trip_id)
where trips.fare is distinct from ledger.fare
