{{ define "profile.yaml" }}
materialization: view
{{ end }}

select ordered_on, sum(total) as revenue
from {{ Ref("dds.sales") }}
group by ordered_on
