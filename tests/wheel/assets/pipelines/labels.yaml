version: "3.0"
input: [{name: regions, format: csv, path: regions.csv, options: {header: true}}]
transformation:
  - {name: labelled, select: {from: regions, columns: ["concat(name, cast(1 as string)) as label"]}}
output: [{name: labelled, format: csv, path: labels.csv}]
