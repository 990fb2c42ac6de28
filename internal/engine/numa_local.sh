#!/usr/bin/env bash
# Runs a rank on the NUMA node of its GPU, or unbound if that cannot be found.
IFS=, read -ra gpus <<<"${CUDA_VISIBLE_DEVICES:-${SLURM_LOCALID:-0}}"
gpu=${gpus[${SLURM_LOCALID:-0} % ${#gpus[@]}]}
bus=$(nvidia-smi --id="$gpu" --query-gpu=pci.bus_id --format=csv,noheader)
bus=${bus,,}
# nvidia-smi writes the PCI domain with eight digits, and sysfs with four.
node=$(cat "/sys/bus/pci/devices/${bus: -12}/numa_node")
if [[ $node =~ ^[0-9]+$ ]]; then
  exec numactl --cpunodebind="$node" --membind="$node" "$@"
fi
echo "plateau: the NUMA node of GPU $gpu is unknown, so this rank is not bound" >&2
exec "$@"
