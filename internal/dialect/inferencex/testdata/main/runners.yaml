labels:
  h200: [h200-east_0, h200-west_0]
  cluster:gb200-east: [gb200-east_0, gb200-east_1]
hardware:
  cluster:gb200-east:
    available-cpu-dram-mib: 1_000_000
    gpus-per-node: 4
