small-fp8-h200-vllm:
  image: registry.example/vllm:1
  model: example/small
  model-prefix: small
  precision: fp8
  framework: vllm
  runner: h200
  multinode: false
  router: {name: gateway, version: "1.2"}
  scenarios:
    fixed-seq-len:
      - isl: 1024
        osl: 1024
        search-space:
          - {tp: 2, pp: 2, conc-start: 4, conc-end: 48}
      - isl: 8192
        osl: 1024
        search-space:
          - {tp: 8, ep: 8, dcp-size: 2, dp-attn: true, conc-list: [8, 16, 64, 256]}
      - isl: 8192
        osl: 256
        search-space:
          - {tp: 4, pcp-size: 2, spec-decoding: mtp, conc-list: [1]}

small-fp4-gb200-sglang:
  image: registry.example/sglang:1
  model: example/small
  model-prefix: small
  precision: fp4
  framework: sglang
  runner: cluster:gb200-east
  multinode: false
  scenarios:
    agentic-coding:
      - dram-utilization: 0.85
        search-space:
          - {tp: 2, kv-offloading: dram, kv-offload-backend: {name: hicache}, spec-decoding: mtp, conc-list: [2, 32]}
          - {tp: 4, kv-offloading: none, conc-start: 1, conc-end: 2}

large-fp4-gb200-trt:
  image: registry.example#trtllm:1
  model: example/large
  model-prefix: large
  precision: fp4
  framework: trt
  runner: cluster:gb200-east
  multinode: true
  disagg: true
  kv-p2p-transfer: nixl
  scenarios:
    fixed-seq-len:
      - isl: 8192
        osl: 1024
        search-space:
          - conc-list: [4, 32]
            prefill: &prefill {num-worker: 2, tp: 4, pp: 2, ep: 1, dp-attn: false, hardware: gb200, additional-settings: [CONFIG_FILE=large.yaml]}
            decode: &decode {num-worker: 1, tp: 8, ep: 8, dp-attn: true, hardware: gb300}
          - {conc-start: 16, conc-end: 128, prefill: *prefill, decode: {hardware: gb300, dp-attn: true, ep: 8, tp: 8, num-worker: 1}}
    agentic-coding:
      - dram-utilization: 0.6
        search-space:
          - conc-list: [64, 16]
            router: {version: "3", name: gateway}
            kv-offloading: dram
            kv-offload-backend: {name: lmcache, version: "0.4"}
            prefill: *prefill
            decode: *decode
