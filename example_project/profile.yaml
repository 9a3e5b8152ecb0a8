version: "1.0.0"
name: bike-share
connection: default
sources:
  - name: workshop.repairs
    connection: workshop
    description: The faults that the workshop has logged.
    freshness: {column: reported_on, warn_after: 2d, error_after: 7d}
    columns: [{name: bike_id, tests: [not_null]}]
models:
  stages:
    # These models have their profiles here. The later SQL models have them in their own files.
    - name: staging
      models:
        - name: stations
          description: The docking stations as they are **today**, from `store/stations.csv`.
          primary_key_fields: [station_id]
        - name: bikes
          description: The fleet, from `store/bikes.csv`.
          primary_key_fields: [bike_id]
        - name: prices
          description: What a started minute costs on each kind of bike. A seed, in `assets/seeds/staging/prices.csv`.
          primary_key_fields: [kind]
        - name: repairs
          description: A copy of the workshop's log.
        - name: trips
          description: |
            Every rental that the docks reported, from the daily files in `store/trips/`.

            A dock sometimes reports a rental twice; one copy is kept.
          primary_key_fields: [trip_id]
    - name: dds
    - name: mart
      models:
        # A Python asset has its profile here, and its function in assets/models/mart/van_moves.py.
        - name: van_moves
          description: The van's moves for tonight, which leave each station with its **fair share** of the bikes.
          materialization: raw
          raw_upstreams: [mart.station_occupancy]
          tests:
            - name: mart.van_moves_are_possible
    - name: reporting
