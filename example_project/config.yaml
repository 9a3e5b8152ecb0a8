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
