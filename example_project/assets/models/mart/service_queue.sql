{{ define "profile.yaml" }}
description: |
  Bikes that are due for their first inspection, after **three hours** of riding.

  The workshop fills in `inspected_on`, so this script adds rows and never rebuilds the table.
materialization: custom
{{ end }}

create table if not exists {{ this() }} (
    bike_id varchar primary key,
    queued_on date not null,
    inspected_on date
);

insert into {{ this() }} (bike_id, queued_on)
select bike_id, cast(docked_at as date)
from {{ Ref("dds.bike_status") }}
where minutes_ridden >= 180
on conflict do nothing;
