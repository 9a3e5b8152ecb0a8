{{ define "profile.yaml" }}
description: |
  One row for each station, with its current number of docks.

  | `size` | Docks |
  |---|---|
  | small | under 12 |
  | medium | 12 to 19 |
  | large | 20 or more |
primary_key_fields: [station_id]
{{ end }}

select
    station_id,
    station_name,
    district,
    docks,
    case when docks >= 20 then 'large' when docks >= 12 then 'medium' else 'small' end as size
from {{ Ref("staging.stations") }}
