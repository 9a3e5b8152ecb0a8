{{ define "profile.yaml" }}
description: |
  The history of each station. The current version has no `valid_to`.

  | `size` | Docks |
  |---|---|
  | small | under 12 |
  | medium | 12 to 19 |
  | large | 20 or more |
materialization: incremental
strategy: scd2
primary_key_fields: [station_id]
{{ end }}

select
    station_id,
    station_name,
    district,
    docks,
    case when docks >= 20 then 'large' when docks >= 12 then 'medium' else 'small' end as size
from {{ Ref("staging.stations") }}
