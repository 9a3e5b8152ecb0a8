{{ define "profile.yaml" }}
description: |
  Each fare, booked **once**, with the time at which it reached the finance team.

  `dds.fact_trips` has `is_data_framed` and this model has `persist_inputs`, so `Ref` holds only the trips that this
  model has not yet received, and the query needs no filter.
connection: reporting
materialization: incremental
persist_inputs: true
primary_key_fields: [trip_id]
tests:
  - name: reporting.every_fare_is_booked
{{ end }}

select trip_id, cast(ended_at as date) as charged_on, plan, fare, current_timestamp as booked_at
from {{ Ref("dds.fact_trips") }}
