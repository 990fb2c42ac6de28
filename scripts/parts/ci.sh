# shellcheck shell=bash disable=SC2154 # tools.sh sets $tools
# The real pytest-split, which a suite's shards must agree with.
once pytest python_packages pytest pytest-split==0.11.0
export PLATEAU_TEST_PYTEST=$tools/pytest/bin/pytest
