version: "1.0.0"
connections:
  - name: default
    type: duckdb
    config:
      path: ./store/warehouse.duckdb
