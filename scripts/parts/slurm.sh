# shellcheck shell=bash
# Starts the sandbox cluster, which installs Slurm itself, and stops it when the calling script ends.
start_slurm() {
  PLATEAU_TEST_SLURM=$(mktemp -d)
  export PLATEAU_TEST_SLURM
  trap 'tools/slurm-sandbox/slurm-sandbox down "$PLATEAU_TEST_SLURM" && rm -rf "$PLATEAU_TEST_SLURM"' EXIT
  tools/slurm-sandbox/slurm-sandbox up "$PLATEAU_TEST_SLURM" >&2
}
