{{ define "profile.yaml" }}
description: The driver's sheet, made from the DataFrame that the Python asset `mart.van_moves` returned.
primary_key_fields: [move]
{{ end }}

select moves.move, pick_up.station_name as pick_up_at, drop_off.station_name as drop_off_at, moves.bikes
from {{ Ref("mart.van_moves") }} as moves
join {{ Ref("dds.dim_stations") }} as pick_up on pick_up.station_id = moves.from_station_id
join {{ Ref("dds.dim_stations") }} as drop_off on drop_off.station_id = moves.to_station_id
where pick_up.valid_to is null and drop_off.valid_to is null
