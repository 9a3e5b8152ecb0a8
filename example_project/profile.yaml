version: "1.0.0"
name: bike-share
connection: default
models:
  stages:
    # These models have their profiles here. Those of the later stages have them in their own files.
    - name: staging
      models:
        - name: stations
          description: The docking stations as they are **today**, from `store/stations.csv`.
          primary_key_fields: [station_id]
        - name: bikes
          description: The fleet, from `store/bikes.csv`.
          primary_key_fields: [bike_id]
        - name: trips
          description: |
            Every rental that the docks reported, from the daily files in `store/trips/`.

            A dock sometimes reports a rental twice; one copy is kept.
          primary_key_fields: [trip_id]
    - name: dds
    - name: mart
