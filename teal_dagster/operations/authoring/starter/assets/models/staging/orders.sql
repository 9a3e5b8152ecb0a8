{{ define "profile.yaml" }}
description: The orders as they stand in `store/orders.csv`.
{{ end }}

select * from read_csv('store/orders.csv', types = {'unit_price': 'decimal(10, 2)'})
