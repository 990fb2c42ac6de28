small-fp8-h200-vllm:
  image: registry.example/vllm:1
  model: example/small
  model-prefix: small
  precision: fp8
  framework: vllm
  runner: h200
  multinode: false
  scenarios:
    fixed-seq-len:
      - isl: 1024
        osl: 1024
        search-space:
          - {tp: 2, conc-start: 4, conc-end: 128}
          - {tp: 8, ep: 8, dp-attn: true, conc-list: [256, 64]}
      - isl: 8192
        osl: 1024
        search-space:
          - {tp: 4, spec-decoding: mtp, conc-start: 8, conc-end: 48}
    agentic-coding:
      - duration: 600
        search-space:
          - {tp: 8, offloading: cpu, conc-list: [2, 32]}

large-fp4-gb200-trt:
  image: registry.example#trtllm:1
  model: example/large
  model-prefix: large
  precision: fp4
  framework: trt
  runner: gb200
  multinode: true
  disagg: true
  scenarios:
    fixed-seq-len:
      - isl: 1024
        osl: 1024
        search-space:
          - conc-start: 4
            conc-end: 128
            prefill: &prefill {num-worker: 1, tp: 4, ep: 4, dp-attn: true}
            decode: &decode {num-worker: 1, tp: 8, ep: 8, dp-attn: true}
      - isl: 8192
        osl: 256
        search-space:
          - spec-decoding: offline
            conc-list: [512]
            prefill:
              <<: *prefill
              additional-settings: [CONFIG_FILE=large.yaml]
            decode: *decode
    agentic-coding:
      - search-space:
          - {conc-list: [8], prefill: *prefill, decode: *decode}
