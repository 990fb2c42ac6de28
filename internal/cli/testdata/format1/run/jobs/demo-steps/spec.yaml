name: demo
model: demo
engine: sim
site: {gpus_per_node: 4}
workers:
  prefill: {tp: 4, options: {step_ms: 40}}
  decode: {tp: 4, options: {step_ms: 40}, command: [sh, -c, 'exec "$@" $(cat fault)',
      sh, "{plateau}", sim]}
loads:
  - {name: fixed, isl: 16, osl: 4, concurrency: [1, 2], rounds: 3, warmup: 0}
  - {name: steady, isl: 16, osl: 4, concurrency: 2}
  - {name: steps, mode: gen_only, isl: 16, osl: 48, concurrency: 2}
