- name: counts_a_moved_station_in_its_latest_district
  model: mart.daily_revenue
  given:
    dds.dim_stations:
      - {station_id: 1, district: Harbour, valid_from: 2025-01-01}
      - {station_id: 1, district: Old Town, valid_from: 2025-06-01}
    dds.fact_trips: |
      start_station_id,started_at,minutes,fare
      1,2025-06-02 08:00:00,10,1.10
      1,2025-06-02 23:59:00,5,2.20
  expect:
    - {trip_date: 2025-06-02, district: Old Town, trips: 2, minutes: 15, revenue: 3.30}
