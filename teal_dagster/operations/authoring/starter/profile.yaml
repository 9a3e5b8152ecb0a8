version: "1.0.0"
name: starter
connection: default
models:
  stages:
    - name: staging
    - name: dds
    - name: mart
