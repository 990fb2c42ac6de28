#!/usr/bin/env bash
# rank.sh DEVICES COMMAND...: gives this rank its entry of DEVICES, if it has one, and runs the command.
# Slurm overwrites CUDA_VISIBLE_DEVICES, so it has to be set inside the step.
read -ra devices <<<"$1"
shift
if [[ -n ${devices[SLURM_PROCID]:-} ]]; then
  export CUDA_VISIBLE_DEVICES=${devices[SLURM_PROCID]}
fi
exec "$@"
