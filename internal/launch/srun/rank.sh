#!/usr/bin/env bash
# rank.sh DEVICES UNWANTED FILE... -- COMMAND...: starts one rank, without the variables in UNWANTED.
read -ra devices <<<"$1"
read -ra unwanted <<<"$2"
shift 2
unset "${unwanted[@]}"
# The rank's entry of DEVICES counts among the GPUs that Slurm gave the step, which on a shared node need not be the first.
if [[ -n ${devices[SLURM_PROCID]:-} ]]; then
  IFS=, read -ra granted <<<"${CUDA_VISIBLE_DEVICES:-}"
  IFS=, read -ra wanted <<<"${devices[SLURM_PROCID]}"
  own=
  for gpu in "${wanted[@]}"; do
    [[ $gpu =~ ^[0-9]+$ ]] && gpu=${granted[10#$gpu]:-$gpu}
    own+=,$gpu
  done
  export CUDA_VISIBLE_DEVICES=${own#,}
fi
# Only here, inside the container, are the image's own search paths known.
for name in PATH PYTHONPATH; do
  first=PLATEAU_${name}_PREPEND
  if [[ -n ${!first:-} ]]; then
    export "$name=${!first}${!name:+:${!name}}"
  fi
done
# A shared file system may show another node's files late. Listing the folder renews what it has cached.
while [[ $1 != -- ]]; do
  if [[ -e $1 ]]; then
    shift
  elif ((SECONDS < 360)); then
    ls "${1%/*}" &>/dev/null
    sleep 0.2
  else
    echo "plateau: error: $1 did not appear on $HOSTNAME: the run must be on a file system that all nodes share" >&2
    exit 75
  fi
done
shift
exec "$@"
