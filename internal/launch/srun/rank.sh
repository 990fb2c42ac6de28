#!/usr/bin/env bash
# rank.sh DEVICES FILE... -- COMMAND...: starts one rank.
# Slurm overwrites CUDA_VISIBLE_DEVICES, so the rank's entry of DEVICES has to be set inside the step.
read -ra devices <<<"$1"
shift
if [[ -n ${devices[SLURM_PROCID]:-} ]]; then
  export CUDA_VISIBLE_DEVICES=${devices[SLURM_PROCID]}
fi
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
