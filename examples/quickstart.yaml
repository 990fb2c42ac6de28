# A concurrency sweep on the built-in simulator. It needs no GPU and no model.
name: quickstart
model: demo
engine: sim

workers:
  server:
    options:                  # the engine's own keys; `plateau sim --help` lists the simulator's
      max_batch_size: 64
      noise: 0.02

loads:
  - isl: 128                  # prompt tokens
    osl: 24                   # output tokens
    concurrency: [1, 4, 16, 64, 128]
    rounds: 2                 # requests = concurrency x rounds
