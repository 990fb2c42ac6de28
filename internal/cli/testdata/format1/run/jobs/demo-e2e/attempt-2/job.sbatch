#!/usr/bin/env bash
# Submitted with "--export=ALL --no-requeue --exclusive --time=02:00:00 --job-name=demo-e2e --nodes=2 --ntasks=8 --ntasks-per-node=4 --gpus-per-node=4 --output=/dev/null"
set -- 360 /srv/bench/run demo-e2e 2 x86_64
patience=$1 run=$2 job=$3 attempt=$4
shift 4
[[ " $* " == *" $(uname -m) "* ]] || exit 76
plateau=$run/bin/plateau-$(uname -m) dir=$run/jobs/$job/attempt-$attempt
# A shared file system may show another node's files late. Listing the folders renews what it has cached.
until [[ -x $plateau && -e $run/order.json && -e $run/jobs/$job/job.json && -e $dir/submitting.json ]]; do
  ((SECONDS < patience)) || exit 75
  ls "${run%/*}" "$run" "$run/bin" "$run/jobs" "$run/jobs/$job" "$dir" &>/dev/null
  sleep 0.2
done
exec >>"$dir/job.log" 2>&1 || exit 74
exec "$plateau" inside job "$run" "$job" "$attempt"
