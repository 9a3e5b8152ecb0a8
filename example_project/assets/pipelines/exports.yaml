version: "3.0"

input:
  - name: revenue
    format: teal
    path: mart.daily_revenue

transformation:
  - name: daily_revenue
    orderBy:
      from: revenue
      columns: [trip_date, district]

output:
  - name: daily_revenue
    format: parquet
    path: out/daily_revenue.parquet
    mode: overwrite
