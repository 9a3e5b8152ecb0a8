-- A test passes when it returns no rows.
select * from {{ Ref("mart.daily_revenue") }} where revenue <= 0
