version: "1.0.0"
connections:
  - name: default
    type: duckdb
    config:
      path: ./store/bike_share.duckdb
  # A file of its own for the finance team, whose tools would otherwise lock the one above.
  - name: reporting
    type: duckdb
    config:
      path: ./store/finance.duckdb
  # Stands in for the workshop's own database, which this project only reads.
  - name: workshop
    type: duckdb
    config:
      path: ":memory:workshop"
      init_sql: |
        create schema if not exists workshop;
        create table if not exists workshop.repairs as
        from (values ('B101', current_date - 3, 'flat tyre'), ('B103', current_date, 'loose chain'))
            as t(bike_id, reported_on, fault);
